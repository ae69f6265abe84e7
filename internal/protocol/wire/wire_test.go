package wire_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// net/http resends a GET by itself, so one that wrote could be applied twice.
func TestEveryOperationIsDistinctAndNoWriteIsAGET(t *testing.T) {
	seen := map[string]bool{}
	for _, op := range wire.Ops() {
		route := op.Method + " " + op.Path
		if seen[op.Name] || seen[route] || op.Method == http.MethodGet && op.Retry != wire.RetryRead {
			t.Errorf("%+v", op)
		}
		seen[op.Name], seen[route] = true, true
	}
}

func TestAPageBudgetOnlyLowersTheLimit(t *testing.T) {
	for _, c := range []struct{ asked, available, want int }{{0, 100, 100}, {50, 100, 50}, {500, 100, 100}, {0, 1 << 30, api.MaxPageBytes}} {
		if got := wire.LimitPageBytes(wire.WithPageBudget(t.Context(), func() int { return c.available }), c.asked); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
		if got := wire.LimitPageBytes(t.Context(), c.asked); got != c.asked {
			t.Errorf("without a budget, %d became %d", c.asked, got)
		}
	}
}

func TestOnlyTheHashOfANonEmptySecretIsAHash(t *testing.T) {
	secret := wire.NewSecret()
	hash := wire.HashSecret(secret)
	for text, want := range map[string]bool{hash: true, secret: false, hash[2:]: false, strings.ToUpper(hash): false, wire.HashSecret(""): false} {
		if wire.IsHash(text) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}
