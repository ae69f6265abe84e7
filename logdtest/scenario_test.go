package logdtest_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/logd/logd/client"
	"github.com/logd/logd/logdtest"
)

type counted struct{ N int }

func (counted) EventType() string { return "counted" }

func TestAScenarioFailsWithWhatHappenedInstead(t *testing.T) {
	t.Parallel()
	counter := client.NewAggregate(logdtest.New(t, "counts"), "counter", client.AggregateConfig{Topic: "counts"},
		client.Fold(func(n *int, e counted) { *n += e.N }))
	errFull := errors.New("full")
	double := func(n int) ([]client.Typed, error) {
		if n > 1 {
			return nil, errFull
		}
		return []client.Typed{counted{n}}, nil
	}
	type scenario = logdtest.Scenario[int]
	for want, steps := range map[string]func(scenario){
		"": func(s scenario) { s.When(double).Then(counted{1}).When(double).ThenFails(errFull).ThenState(2) },
		`appended [counted {"N":1}], want [counted {"N":2}]`: func(s scenario) { s.When(double).Then(counted{2}) },
		`want the error "full"`:                              func(s scenario) { s.When(double).ThenFails(errFull) },
		`failed with "full", want []`:                        func(s scenario) { s.When(double).Then(counted{1}).When(double).Then() },
		`failed with "full", want "unsupported operation"`:   func(s scenario) { s.When(double).Then(counted{1}).When(double).ThenFails(errors.ErrUnsupported) },
		"the state is 1, want 3":                             func(s scenario) { s.ThenState(3) },
	} {
		f := fatal{t, make(chan string, 1)}
		go func() {
			defer close(f.message)
			steps(logdtest.Given(f, counter, counted{1}))
		}()
		if message := <-f.message; !strings.HasSuffix(message, want) || want == "" && message != "" {
			t.Errorf("the scenario said %q, want %q", message, want)
		}
	}
}
