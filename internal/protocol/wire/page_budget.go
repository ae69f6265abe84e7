package wire

import (
	"cmp"
	"context"

	"github.com/logd/logd/api"
)

type pageBudgetKey struct{}

// WithPageBudget returns a context whose reads call available just before they build a page, to
// learn how many bytes it may have. That is cheaper than building a page and then refusing it for
// its size.
func WithPageBudget(ctx context.Context, available func() int) context.Context {
	return context.WithValue(ctx, pageBudgetKey{}, available)
}

// LimitPageBytes returns a read's MaxBytes, lowered to what the context's budget allows.
func LimitPageBytes(ctx context.Context, maxBytes int) int {
	if available, ok := ctx.Value(pageBudgetKey{}).(func() int); ok {
		return min(cmp.Or(maxBytes, api.MaxPageBytes), available())
	}
	return maxBytes
}
