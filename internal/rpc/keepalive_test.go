package rpc

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

const renewalInterval = 10 * time.Second

func TestAKeepAliveLeavesASlowNodeWithoutClosingItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held, closed atomic.Int64
		node := func(name string) wire.Backend {
			return backendFunc(func(ctx context.Context, req wire.Request) (any, error) {
				switch in, isKeepAlive := req.In.(*wire.KeepAliveRequest); {
				case isKeepAlive:
					if held.Add(1); !Sleep(ctx, in.Wait) {
						closed.Add(1)
						return nil, ctx.Err()
					}
					return &wire.KeepAliveReply{}, nil
				case name == "a" && held.Load() > 0:
					return hang(ctx, req)
				}
				return &api.Cluster{Name: name, Leader: "a"}, nil
			})
		}
		testkit.Must(connect(t, node("a"), node("b")).KeepAlive(t.Context(), wire.KeptInstance{}, renewalInterval))
		if held.Load() != 2 || closed.Load() != 0 {
			t.Errorf("%d keep-alives were sent and %d closed, want 2 and 0", held.Load(), closed.Load())
		}
	})
}

// A gateway that lets only known paths through answers with an error that is not logd's.
func TestAKeepAliveThatNeverArrivesAsksForAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := scripted(t, refusal(api.ErrUnavailable))
		began := time.Now()
		if due := testkit.Must(conn.KeepAlive(t.Context(), wire.KeptInstance{}, renewalInterval)); !due || time.Since(began) > renewalInterval {
			t.Errorf("after %v, a heartbeat is due: %v", time.Since(began), due)
		}
	})
}
