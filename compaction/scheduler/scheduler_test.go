package scheduler

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/sys/wait"
	"github.com/logd/logd/log"
)

const stepTime = 5 * time.Millisecond

// simulatedNode runs on synctest's clock, so that the tests can assert exact times.
type simulatedNode struct {
	follower bool
	// stepsLeft is the work of each topic that is due.
	stepsLeft map[log.TopicID]int
	// appendsPerStep is how many records every topic gains during a step.
	appendsPerStep int64
	// onStep, if set, runs during each step, and may fail it.
	onStep func() error

	appended int64
	began    time.Time
	// topics, scales and times describe the steps so far.
	topics []log.TopicID
	scales []int
	times  []time.Duration
}

func (n *simulatedNode) Leading() bool              { return !n.follower }
func (n *simulatedNode) DueTopics() []log.TopicID   { return slices.Sorted(maps.Keys(n.stepsLeft)) }
func (n *simulatedNode) Appended(log.TopicID) int64 { return n.appended }
func (n *simulatedNode) Head() api.Position         { return api.Position(n.appended) }

func (n *simulatedNode) Compact(ctx context.Context, step *command.Compact) (*command.CompactResult, error) {
	id := log.TopicID(step.Topic)
	n.topics, n.scales, n.times = append(n.topics, id), append(n.scales, step.Scale), append(n.times, time.Since(n.began))
	if wait.For(ctx, stepTime) != nil {
		return nil, ctx.Err()
	}
	n.appended += n.appendsPerStep
	if n.onStep != nil {
		if err := n.onStep(); err != nil {
			return nil, err
		}
	}
	if n.stepsLeft[id]--; n.stepsLeft[id] == 0 {
		delete(n.stepsLeft, id)
	}
	return &command.CompactResult{More: n.stepsLeft[id] > 0}, nil
}

// run runs the scheduler for three and a half intervals.
func (n *simulatedNode) run(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 7*interval/2)
		defer cancel()
		n.began = time.Now()
		Run(ctx, n)
	})
}

func TestTopicsTakeTurns(t *testing.T) {
	n := &simulatedNode{stepsLeft: map[log.TopicID]int{1: 4, 2: 2}}
	if n.run(t); !slices.Equal(n.topics, []log.TopicID{1, 2, 1, 2, 1, 1}) {
		t.Errorf("the steps were on %v", n.topics)
	}
}

func TestStepsPauseForAppendsUnlessTheyAreFallingBehind(t *testing.T) {
	for name, test := range map[string]struct {
		appends int64
		gap     time.Duration
	}{
		"no appends":   {0, stepTime},
		"few appends":  {10, 4 * stepTime},
		"many appends": {1000, stepTime},
	} {
		n := &simulatedNode{stepsLeft: map[log.TopicID]int{1: 3}, appendsPerStep: test.appends}
		n.run(t)
		if gap, scale := n.times[2]-n.times[1], n.scales[2]; gap != test.gap || scale != compaction.ScaleFor(test.appends) {
			t.Errorf("%s: steps of scale %d begin %v apart, want %v", name, scale, gap, test.gap)
		}
	}
}

func TestEndlessWorkDoesNotShutOutATopicThatBecomesDue(t *testing.T) {
	n := &simulatedNode{stepsLeft: map[log.TopicID]int{1: 1 << 30}}
	n.onStep = func() error {
		if len(n.topics) == 1 {
			n.stepsLeft[2] = 1
		}
		return nil
	}
	n.run(t)
	if i := slices.Index(n.topics, 2); i < 0 || n.times[i] > 2*interval+stepTime {
		t.Errorf("the second topic got step %d of %d", i, len(n.topics))
	}
}

func TestAFailedStepIsRetriedAfterTheInterval(t *testing.T) {
	n := &simulatedNode{stepsLeft: map[log.TopicID]int{1: 1}, onStep: func() error { return api.ErrUnavailable }}
	if n.run(t); len(n.times) != 3 || n.times[1]-n.times[0] != interval+stepTime {
		t.Errorf("the attempts were at %v", n.times)
	}
}

func TestANodeThatStopsLeadingStopsProposing(t *testing.T) {
	n := &simulatedNode{stepsLeft: map[log.TopicID]int{1: 5, 2: 5}}
	n.onStep = func() error {
		n.follower = true
		return nil
	}
	if n.run(t); len(n.topics) != 1 {
		t.Errorf("the steps were on %v", n.topics)
	}
}
