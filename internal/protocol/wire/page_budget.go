package wire

import (
	"cmp"
	"context"

	"github.com/logd/logd/api"
)

type roomKey struct{}

// WithPageBudget returns a context whose reads call available just before they build a page, to
// learn how many bytes it may have. That is cheaper than building a page and then refusing it for
// its size.
func WithRoom(ctx context.Context, room func() int) context.Context {
	return context.WithValue(ctx, roomKey{}, room)
}

// LimitPageBytes returns a read's MaxBytes, lowered to what the context's budget allows.
func Fit(ctx context.Context, maxBytes int) int {
	if room, ok := ctx.Value(roomKey{}).(func() int); ok {
		return min(cmp.Or(maxBytes, api.MaxPageBytes), room())
	}
	return maxBytes
}
