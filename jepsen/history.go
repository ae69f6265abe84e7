package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
)

// outcome is what a client knows of an operation.
type outcome string

const (
	ok      outcome = "ok"
	failed  outcome = "failed" // It did not happen, and never will.
	unknown outcome = "unknown"
)

// op is one line of a history.
type op struct {
	// Kind is "workload.operation", and decides the type of Value.
	Kind    string `json:"kind"`
	Process string `json:"process"`
	Node    string `json:"node,omitzero"`
	// Call and Return count from the start of the run, on one monotonic clock.
	Call    time.Duration   `json:"call"`
	Return  time.Duration   `json:"return"`
	Outcome outcome         `json:"outcome"`
	Code    api.Code        `json:"code,omitzero"`
	Error   string          `json:"error,omitzero"`
	Value   json.RawMessage `json:"value,omitzero"`
}

// history is all that a checker sees, in the order of the calls.
type history []op

// recorder writes a history as it happens.
type recorder struct {
	began time.Time

	mu        sync.Mutex
	file      *os.File
	err       error
	successes map[string]int
}

func newRecorder(path string) (*recorder, error) {
	file, err := os.Create(path)
	return &recorder{began: time.Now(), file: file, successes: map[string]int{}}, err
}

func (r *recorder) now() time.Duration { return time.Since(r.began) }

// outcomeOf trusts logd's contract: every error but outcome_unknown means that nothing happened.
func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return ok
	case errors.Is(err, api.ErrOutcomeUnknown):
		return unknown
	}
	return failed
}

// add records an operation that has ended.
func (r *recorder) add(o op, value any, err error) {
	o.Return, o.Outcome = cmp.Or(o.Return, r.now()), outcomeOf(err)
	if err != nil {
		o.Code, o.Error = api.CodeOf(err), err.Error()
	}
	var encodeErr error
	o.Value, encodeErr = json.Marshal(value)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.successes[o.Kind]++
	}
	r.err = cmp.Or(r.err, encodeErr, json.NewEncoder(r.file).Encode(o))
}

func (r *recorder) succeeded(kind string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.successes[kind]
}

func (r *recorder) close() error { return errors.Join(r.err, r.file.Close()) }

func loadHistory(path string) (history, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var h history
	for decoder := json.NewDecoder(bufio.NewReader(file)); ; {
		var o op
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s, operation %d: %w", path, len(h)+1, err)
		}
		h = append(h, o)
	}
	slices.SortStableFunc(h, func(a, b op) int { return cmp.Compare(a.Call, b.Call) })
	return h, nil
}

// typed is an operation with its value decoded.
type typed[T any] struct {
	op
	v T
}

// opsOf returns the operations of some kinds: all of them, or with only, those
// with that outcome.
func opsOf[T any](c *checker, only outcome, kinds ...string) []typed[T] {
	var list []typed[T]
	for _, o := range c.history {
		if !slices.Contains(kinds, o.Kind) || only != "" && o.Outcome != only {
			continue
		}
		t := typed[T]{op: o}
		if err := json.Unmarshal(o.Value, &t.v); err != nil {
			c.report("unreadable", o, "%v", err)
			continue
		}
		list = append(list, t)
	}
	return list
}

// finalOf returns the last successful operation of a kind that must have one.
func finalOf[T any](c *checker, kind string) (typed[T], bool) {
	list := opsOf[T](c, ok, kind)
	if len(list) == 0 {
		c.report("no-final-read", op{Kind: kind}, "it never succeeded")
		return typed[T]{}, false
	}
	return list[len(list)-1], true
}
