package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, cause := time.Now(), errors.New("stopped")
		ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Second, cause)
		defer cancel()
		if err := For(ctx, time.Second); err != nil || time.Since(start) != time.Second {
			t.Errorf("a short wait gave %v after %v", err, time.Since(start))
		}
		if err := For(ctx, time.Hour); !errors.Is(err, cause) || time.Since(start) != 3*time.Second {
			t.Errorf("a long wait gave %v after %v", err, time.Since(start))
		}
	})
}

func TestEitherEndsWithTheOtherContext(t *testing.T) {
	other, end := context.WithCancel(t.Context())
	ctx, cancel := Either(t.Context(), other)
	defer cancel()
	if ctx.Err() != nil {
		t.Fatal("it ended early")
	}
	end()
	if For(ctx, time.Minute) == nil {
		t.Fatal("it outlived the other")
	}
}
