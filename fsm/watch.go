package fsm

import (
	"sync"

	"github.com/logd/logd/api"
)

// Subject is a part of the state that can be watched.
type Subject struct{ kind, name string }

// The subjects that cover all topics, and all consumers.
var (
	AnyTopic    = Subject{kind: "topics"}
	AnyConsumer = Subject{kind: "consumers"}
)

// Topic is the subject of whatever topic has this name.
func Topic(name string) Subject { return Subject{"topic", name} }

// Consumer is the subject of whatever consumer has this key.
func Consumer(key api.ConsumerKey) Subject { return Subject{string(key.Type), key.Name} }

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
