package fsm

import (
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Subject is a part of the state that can be watched.
type Subject struct {
	kind, name string
	id         uint64
}

// The subjects that cover all topics, and all consumers.
var (
	AnyTopic    = Subject{kind: "topics"}
	AnyConsumer = Subject{kind: "consumers"}
)

// SoonerSchedule is the subject of a schedule that is due before all others of its topic.
var SoonerSchedule = Subject{kind: "schedules"}

// Topic is the subject of whatever topic has this name.
func Topic(name string) Subject { return Subject{kind: "topic", name: name} }

// Consumer is the subject of whatever consumer has this key.
func Consumer(key api.ConsumerKey) Subject { return Subject{kind: string(key.Type), name: key.Name} }

// Assignments is the subject of every change to a consumer, except the commits that only
// move checkpoints.
func Assignments(id consumers.ID) Subject { return Subject{kind: "assignments", id: uint64(id)} }

// Instance is the subject of the checkpoints and the records of an instance's partitions.
// Together with [Assignments] it covers all that the instance's page depends on.
func Instance(id partitions.InstanceID) Subject { return Subject{kind: "instance", id: uint64(id)} }

// appendInstanceSubjects adds the [Assignments] and [Instance] subjects that a batch has changed.
func appendInstanceSubjects(changed []Subject, w *consumers.Writer, topics []string, before, after *log.Catalog) []Subject {
	for id := range w.Reassigned {
		changed = append(changed, Assignments(id))
	}
	for _, id := range w.Advanced {
		changed = append(changed, Instance(id))
	}
	for _, name := range topics {
		readers := w.Readers(name)
		if len(readers) == 0 {
			continue
		}
		old, t := before.Named(name), after.Named(name)
		if t == nil {
			continue // Deleting a topic changes its readers.
		}
		var touched []int
		for p := range t.Partitions {
			if old == nil || old.ID != t.ID || p >= len(old.Partitions) || old.Partitions[p] != t.Partitions[p] {
				touched = append(touched, p)
			}
		}
		for _, c := range readers {
			for id := range c.Owners(t.ID, touched) {
				changed = append(changed, Instance(id))
			}
		}
	}
	return changed
}

// watchers holds the channels of the open calls of Watch.
type watchers struct {
	mu        sync.Mutex
	bySubject map[Subject]map[chan struct{}]struct{}
}

// Watch returns a channel that receives after any of the subjects may have changed. Call
// it before Read, so that no change is missed between the two.
func (m *Machine) Watch(subjects ...Subject) (changed <-chan struct{}, stop func()) {
	w, ch := &m.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bySubject == nil {
		w.bySubject = map[Subject]map[chan struct{}]struct{}{}
	}
	for _, s := range subjects {
		if w.bySubject[s] == nil {
			w.bySubject[s] = map[chan struct{}]struct{}{}
		}
		w.bySubject[s][ch] = struct{}{}
	}
	return ch, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, s := range subjects {
			if delete(w.bySubject[s], ch); len(w.bySubject[s]) == 0 {
				delete(w.bySubject, s)
			}
		}
	}
}

func (w *watchers) wake(subjects []Subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range subjects {
		signal(w.bySubject[s])
	}
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, set := range w.bySubject {
		signal(set)
	}
}

func signal(set map[chan struct{}]struct{}) {
	for ch := range set {
		select {
		case ch <- struct{}{}:
		default:
		}
	}
}
