package replica

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// BenchmarkPropose writes to the leader of three nodes in one process.
func BenchmarkPropose(b *testing.B) {
	for _, load := range []struct{ writers, size int }{{1, 256}, {16, 26 << 10}} {
		b.Run(fmt.Sprintf("writers=%d,bytes=%d", load.writers, load.size), func(b *testing.B) {
			c := planCluster(b, 3, func(cfg *Config) { cfg.Store = store.Options{} })
			for _, n := range c.nodes { // Bypass the proxies.
				n.cfg.PeerListener, n.cfg.PeerAdvertise = listen(b), ""
				n.cfg.Peers = []string{}
			}
			for _, n := range c.nodes {
				for _, other := range c.nodes {
					n.cfg.Peers = append(n.cfg.Peers, other.cfg.PeerListener.Addr().String())
				}
				n.start()
			}
			testkit.Check(b, c.nodes[0].Init(c.ctx))
			leader := c.leader()
			var text []byte
			for len(text) < 4<<20 {
				text = fmt.Appendf(text, `{"order":"%x","customer":%d,"status":"confirmed","currency":"EUR"}`, rand.Uint64(), rand.IntN(10_000))
			}

			var started atomic.Int64
			var wg sync.WaitGroup
			b.SetBytes(int64(load.size))
			b.ResetTimer()
			for range load.writers {
				wg.Go(func() {
					for started.Add(1) <= int64(b.N) {
						if _, _, err := leader.Propose(c.ctx, text[rand.IntN(len(text)-load.size):][:load.size]); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
			b.StopTimer()
		})
	}
}
