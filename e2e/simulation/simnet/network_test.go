package simnet

import (
	"errors"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logd/logd/internal/testkit"
)

// withPair connects host a to a process on host b.
func withPair(t *testing.T, test func(t *testing.T, n *Network, b *Process, near, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New(rand.New(rand.NewPCG(1, 0)), time.Millisecond)
		b := n.Start("b")
		listener := b.Listen("1")
		near := testkit.Must(Dialer{From: n.Start("a")}.DialContext(t.Context(), "tcp", "b:1"))
		test(t, n, b, near, testkit.Must(listener.Accept()))
	})
}

// read returns how long a read took.
func read(c net.Conn) (time.Duration, error) {
	began := time.Now()
	_, err := c.Read(make([]byte, 1))
	return time.Since(began).Round(100 * time.Millisecond), err
}

func TestACutHoldsOneDirectionUntilARetransmission(t *testing.T) {
	withPair(t, func(t *testing.T, n *Network, _ *Process, near, far net.Conn) {
		time.AfterFunc(time.Second, n.Cut("a", "b"))
		testkit.Must(near.Write([]byte{1}))
		testkit.Must(far.Write([]byte{1}))
		if took, err := read(near); took != 0 || err != nil {
			t.Errorf("the open direction took %v: %v", took, err)
		}
		if took, err := read(far); took != (200+400+800)*time.Millisecond || err != nil {
			t.Errorf("the cut direction took %v: %v", took, err)
		}
	})
}

func TestAPeerLearnsOfAKillAtOnceAndOfAPowerLossWhenItAsks(t *testing.T) {
	for _, c := range []struct {
		powerLoss, writes bool
		want              time.Duration
	}{{false, false, 0}, {true, false, defaultKeepAlive}, {true, true, 1400 * time.Millisecond}} {
		withPair(t, func(t *testing.T, n *Network, b *Process, near, _ net.Conn) {
			b.End(c.powerLoss)
			time.AfterFunc(time.Second, func() { n.Start("b") })
			if c.writes {
				testkit.Must(near.Write([]byte{1}))
			}
			if took, err := read(near); took != c.want || !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("%+v: after %v: %v", c, took, err)
			}
		})
	}
}

func TestAWriteFailsOnceThePeerHasClosedThoughItsReplyIsUnread(t *testing.T) {
	withPair(t, func(t *testing.T, _ *Network, _ *Process, near, far net.Conn) {
		testkit.Must(near.Write(make([]byte, windowBytes)))
		testkit.Must(far.Write([]byte{1}))
		testkit.Check(t, far.Close())
		testkit.Check(t, near.SetWriteDeadline(time.Now().Add(time.Second)))
		if _, err := near.Write([]byte{1}); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("got %v", err)
		}
	})
}
