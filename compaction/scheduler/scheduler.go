// Package scheduler proposes steps of compaction and retention while its node leads.
// It is not for use outside logd.
//
// It is no part of the state machine, and reads the clock. A step decides what to remove
// when it is applied, so one that is lost, or sent by a deposed leader, does no harm.
package scheduler

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/sys/wait"
	"github.com/logd/logd/log"
)

const (
	// interval is how often the leader looks for topics that have become due.
	interval = time.Second

	// Back-to-back steps would delay appends, so while appends arrive, the leader pauses
	// for up to maxPause between steps. What is appended meanwhile makes the next step
	// larger. From catchUpScale on, keeping up matters more, and it does not pause.
	maxPause     = 25 * time.Millisecond
	catchUpScale = 8
)

// Node is the node that the scheduler works for.
type Node interface {
	Leading() bool
	// DueTopics returns the topics that would have a step due in the next entry.
	DueTopics() []log.TopicID
	// Appended returns how many records a topic has ever been given, or 0 if it is gone.
	Appended(log.TopicID) int64
	// Head returns the last position of the log.
	Head() api.Position
	// Compact proposes one step, and waits for its result.
	Compact(context.Context, *command.Compact) (*command.CompactResult, error)
}

// Run gives each topic that has work one step in turn, until ctx ends.
func Run(ctx context.Context, node Node) {
	for wait.For(ctx, interval) == nil {
		for ctx.Err() == nil && node.Leading() && workOnDueTopics(ctx, node) {
		}
	}
}

// topic is one that is being worked on.
type topic struct {
	id log.TopicID
	// appended is [Node.Appended] as of its last step.
	appended int64
}

// workOnDueTopics reports whether work is left. It returns after interval at the latest,
// so that other topics which have become due get their turn.
func workOnDueTopics(ctx context.Context, node Node) (unfinished bool) {
	var topics []topic
	for _, id := range node.DueTopics() {
		topics = append(topics, topic{id, node.Appended(id)})
	}
	for until := time.Now().Add(interval); len(topics) > 0 && time.Now().Before(until); {
		topics = stepEach(ctx, node, topics)
	}
	return len(topics) > 0
}

// stepEach proposes one step for each topic, and returns those that have more to do. A
// topic whose step fails is left for the next interval.
func stepEach(ctx context.Context, node Node, topics []topic) (unfinished []topic) {
	began, head, largest := time.Now(), node.Head(), 0
	for _, t := range topics {
		if !node.Leading() {
			return nil
		}
		appended := max(node.Appended(t.id), t.appended)
		step := &command.Compact{Topic: uint64(t.id), Scale: compaction.ScaleFor(appended - t.appended)}
		if result, err := node.Compact(ctx, step); err == nil && result.More {
			unfinished, largest = append(unfinished, topic{t.id, appended}), max(largest, step.Scale)
		}
	}
	if len(unfinished) > 0 && largest < catchUpScale && node.Head() != head {
		_ = wait.For(ctx, min(3*time.Since(began), maxPause)) // Run checks ctx.
	}
	return unfinished
}
