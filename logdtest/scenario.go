package logdtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/logd/logd/client"
)

// Scenario is a test of one key of an aggregate:
//
//	logdtest.Given(t, accounts, Deposited{500}).When(withdraw(200)).Then(Withdrawn{200})
//
// Each scenario has a key of its own, so many may share an aggregate and its node.
type Scenario[S any] struct {
	t         testing.TB
	aggregate *client.Aggregate[S]
	key       string
}

// Given starts a scenario with a key that has these events. They may be of old types.
func Given[S any](t testing.TB, aggregate *client.Aggregate[S], events ...client.Typed) Scenario[S] {
	t.Helper()
	s := Scenario[S]{t, aggregate, "given-" + rand.Text()}
	if _, err := aggregate.Execute(t.Context(), s.key, func(S) ([]client.Typed, error) { return events, nil }); err != nil {
		t.Fatalf("logdtest: given: %v", err)
	}
	return s
}

// When executes a command.
func (s Scenario[S]) When(decide client.Decision[S]) Outcome[S] {
	o := Outcome[S]{scenario: s}
	_, o.err = s.aggregate.Execute(s.t.Context(), s.key, func(state S) (_ []client.Typed, err error) {
		o.events, err = decide(state)
		return o.events, err
	})
	return o
}

// ThenState checks the key's state, with reflect.DeepEqual.
func (s Scenario[S]) ThenState(want S) Scenario[S] {
	s.t.Helper()
	got, _, err := s.aggregate.Load(s.t.Context(), s.key)
	if err != nil {
		s.t.Fatalf("logdtest: %v", err)
	} else if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("logdtest: the state is %+v, want %+v", got, want)
	}
	return s
}

// Outcome is what a scenario's command did. Its checks return the scenario, which may go on.
type Outcome[S any] struct {
	scenario Scenario[S]
	events   []client.Typed
	err      error
}

// Then checks that the command appended exactly these events, comparing them as they are stored.
func (o Outcome[S]) Then(want ...client.Typed) Scenario[S] {
	t := o.scenario.t
	t.Helper()
	if o.err != nil {
		t.Fatalf("logdtest: the command failed with %q, want %s", o.err, describeEvents(want))
	} else if got, want := describeEvents(o.events), describeEvents(want); got != want {
		t.Fatalf("logdtest: the command appended %s, want %s", got, want)
	}
	return o.scenario
}

// ThenFails checks that the command failed with an error that matches want, by errors.Is.
func (o Outcome[S]) ThenFails(want error) Scenario[S] {
	t := o.scenario.t
	t.Helper()
	if o.err == nil {
		t.Fatalf("logdtest: the command appended %s, want the error %q", describeEvents(o.events), want)
	} else if !errors.Is(o.err, want) {
		t.Fatalf("logdtest: the command failed with %q, want %q", o.err, want)
	}
	return o.scenario
}

func describeEvents(events []client.Typed) string {
	var described []string
	for _, event := range events {
		r := client.NewEvent("", event)
		described = append(described, fmt.Sprintf("%s %s", r.Type, r.Value))
	}
	return "[" + strings.Join(described, ", ") + "]"
}
