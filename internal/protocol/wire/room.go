package wire

import (
	"cmp"
	"context"

	"github.com/logd/logd/api"
)

type roomKey struct{}

// WithRoom returns a context whose reads ask room, just before they put a page
// together, how many bytes it may have. A page that is refused for its size once it
// is made has cost the work all the same.
func WithRoom(ctx context.Context, room func() int) context.Context {
	return context.WithValue(ctx, roomKey{}, room)
}

// Fit returns a read's MaxBytes, lowered to the room that there is now.
func Fit(ctx context.Context, maxBytes int) int {
	if room, ok := ctx.Value(roomKey{}).(func() int); ok {
		return min(cmp.Or(maxBytes, api.MaxPageBytes), room())
	}
	return maxBytes
}
