package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Identity names one process in reports.
type Identity struct{ Instance, Host string }

// NewIdentity returns an identity that no other instance has had.
func NewIdentity() Identity {
	host, _ := os.Hostname()
	return Identity{Instance: fmt.Sprintf("%d-%s", os.Getpid(), rand.Text()[:12]), Host: host}
}

// Standing decides how an instance goes on when the cluster will not give it
// records. It is for use by one goroutine.
//
// An instance declares its consumer once. If it declared again whenever it was
// superseded or found the consumer gone, it would undo an operator's rollback or
// deletion.
type Standing struct {
	Conn        *rpc.Conn
	Log         *slog.Logger
	Declaration *wire.DeclareRequest

	declared bool
	failures int
	logged   api.Code
}

// Declare declares the consumer, unless it has a higher version. It waits for the
// cluster, and returns an error only if the declaration is refused.
func (s *Standing) Declare(ctx context.Context) error {
	for {
		_, err := wire.Declare.Call(ctx, s.Conn, s.Declaration)
		s.declared = err == nil
		if err == nil || ctx.Err() != nil || api.CodeOf(err) == api.ErrSuperseded {
			return nil
		}
		if err := s.Refused(ctx, err); err != nil {
			return fmt.Errorf("declare: %w", err)
		}
	}
}

// Answered notes a successful poll, and reports whether the consumer has been
// declared. If not, it has been rolled back to this version: call Declare.
func (s *Standing) Answered() bool {
	if s.logged != "" {
		s.Log.Info("consumer is going on")
	}
	s.failures, s.logged = 0, ""
	return s.declared
}

// Refused returns err if no retry can help. Otherwise it logs it once, and pauses.
func (s *Standing) Refused(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	if closed := s.Conn.Err(); closed != nil {
		return closed
	}
	code := api.CodeOf(err)
	if !rpc.IsRetryable(err) && !IsOwnershipLost(err) {
		return err
	}
	if code != s.logged {
		s.logged = code
		s.Log.Warn("consumer is idle", "reason", err)
	}
	rpc.Sleep(ctx, rpc.Backoff(firstPause, maxPause, s.failures))
	s.failures++
	return nil
}
