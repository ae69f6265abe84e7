package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
)

// question asks a member whether it has applied an entry and, with Hash, for the
// hash of the state that it pinned there. With Purge, it asks it to purge its files through there.
// With Probe, it asks only whether it can read that object of the archive.
type question struct {
	Index uint64
	Hash  bool
	Purge bool
	Probe string `json:",omitzero"`
}

// reply answers a question. It has no Hash while the member is still computing it.
type reply struct {
	Applied bool
	Hash    string
	Purged  bool
	// Problem says why the last purge or the probe failed, if it did.
	Problem string
}

// ask sends a question to every member.
func (e *Engine) ask(ctx context.Context, q question, timeout time.Duration) []replica.Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, _ := json.Marshal(q) // Its fields cannot fail.
	return e.replica.Ask(ctx, body)
}

// answer replies to another member's question. It returns within answerWait, so that the
// asker can tell a large store from a frozen node.
func (e *Engine) answer(ctx context.Context, body []byte) ([]byte, error) {
	var q question
	if err := json.Unmarshal(body, &q); err != nil {
		return nil, err
	}
	if q.Probe != "" {
		return e.answerProbe(ctx, q.Probe)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	r := reply{Applied: e.replica.WaitApplied(ctx, q.Index) == nil}
	if r.Applied && q.Purge {
		var problem error
		if r.Purged, problem = e.purgeThrough(ctx, q.Index); problem != nil {
			r.Problem = problem.Error()
		}
	}
	if r.Applied && q.Hash {
		p := e.pins.startHash(q.Index)
		if p == nil {
			return nil, errPinLost
		}
		select {
		case <-p.done:
			if errors.Is(p.err, context.Canceled) {
				return nil, errPinLost
			} else if p.err != nil {
				return nil, e.checkRead(p.err)
			}
			r.Hash = p.hash
		case <-ctx.Done():
		}
	}
	return json.Marshal(r)
}

var errPinLost = errors.New("it has restarted or installed a snapshot, or too many verifications ran at once; verify again")

// verify pins the state at one entry on every member, and compares their hashes.
func (c *call) verify(*wire.Empty) (*api.Verification, error) {
	_, index, err := writeIndexed(c, fsm.Pin, &command.None{})
	if errors.Is(err, api.ErrOutcomeUnknown) {
		return nil, api.ErrUnavailable.Errorf("the leader changed as the verification began; verify again")
	} else if err != nil {
		return nil, err
	}
	hashes := map[string]api.MemberHash{}
	for began, pending := time.Now(), true; pending; {
		pending = false
		for _, a := range c.ask(c.ctx, question{Index: index, Hash: true}, askTimeout) {
			if _, ok := hashes[a.Name]; ok {
				continue
			}
			var r reply
			if a.Err == nil {
				a.Err = json.Unmarshal(a.Body, &r)
			}
			if a.Err == nil && !r.Applied && time.Since(began) > reachPinWait {
				a.Err = fmt.Errorf("it has not reached entry %d; verify again once it has caught up", index)
			}
			switch {
			case a.Err != nil:
				hashes[a.Name] = api.MemberHash{Name: a.Name, Error: a.Err.Error()}
			case r.Hash != "":
				hashes[a.Name] = api.MemberHash{Name: a.Name, Hash: r.Hash}
			default:
				pending = true
			}
		}
		if err := c.ctx.Err(); err != nil {
			return nil, err
		}
	}
	out := &api.Verification{Index: index, Agree: len(hashes) > 0}
	for _, name := range slices.Sorted(maps.Keys(hashes)) {
		m := hashes[name]
		out.Members = append(out.Members, m)
		out.Agree = out.Agree && m.Hash != "" && m.Hash == out.Members[0].Hash
	}
	return out, nil
}
