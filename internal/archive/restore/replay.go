package restore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// batchBytes is the decoded size at which entries are applied.
const batchBytes = 4 << 20

// replayer applies entries to an unpacked base, in batches, until it reaches a target.
type replayer struct {
	target  Target
	machine fsm.Machine
	decoder entrycodec.Decoder
	// batch waits to be applied, and applied covers it. expansion is what it gains when it is decompressed.
	batch     []store.Entry
	applied   store.Applied
	expansion int
	// last is the last entry that has taken effect, wholly or in part.
	last    uint64
	reached bool
}

// replay brings a plan's base to a target, and returns the point that it has reached.
func (r *reader) replay(ctx context.Context, db *store.DB, p plan, target Target) (at Point, err error) {
	re := &replayer{target: target}
	if re.applied, err = store.ReadApplied(db); err != nil {
		return at, err
	}
	if re.last = re.applied.Index; re.last != p.base.Index {
		return at, &badObject{key: p.base.Key}
	}
	if err := re.machine.Load(db); err != nil {
		return at, err
	}
	defer re.machine.Close()
	for o, got := range r.logs(ctx, p.logs) {
		if got.err != nil {
			return at, blame(o.Key, got.err)
		}
		for _, e := range got.value {
			if err := cmp.Or(context.Cause(ctx), re.add(e)); err != nil {
				return at, fmt.Errorf("apply entry %d: %w", e.Index, err)
			}
		}
		if err := re.flush(); err != nil {
			return at, fmt.Errorf("apply the entries up to %d: %w", o.Index, err)
		}
		if re.reached {
			break
		}
	}
	err = re.machine.Read(func(v *fsm.View) error {
		at = Point{re.last, v.Head, time.UnixMilli(v.Time).UTC()}
		return nil
	})
	return at, err
}

func (re *replayer) add(e archive.Entry) error {
	re.reached = re.reached || re.target.Index != 0 && e.Index > re.target.Index
	if re.reached || e.Index <= re.applied.Index {
		return nil
	}
	if len(e.Data) > 0 {
		entry, err := re.decoder.Decode(e.Data)
		if err != nil {
			return err
		}
		if re.reached = !re.target.Time.IsZero() && entry.Time > re.target.Time.UnixMilli(); re.reached {
			return nil
		}
		if entry.Cluster, entry.Index, entry.Term = re.applied.Cluster, e.Index, e.Term; len(entry.Commands) > 0 {
			re.batch = append(re.batch, entry)
		}
		for _, command := range entry.Commands {
			re.expansion += re.machine.Expansion(command)
		}
	}
	if re.applied.Index, re.applied.Term = e.Index, e.Term; re.decoder.Size()+re.expansion < batchBytes {
		return nil
	}
	return re.flush()
}

func (re *replayer) flush() error {
	begun, stopped, err := re.machine.ApplyUntil(re.batch, re.applied, cmp.Or(re.target.Position, log.End))
	switch {
	case !stopped:
		re.last = re.applied.Index
	case begun > 0:
		re.last = re.batch[begun-1].Index
	}
	re.batch, re.expansion, re.reached = nil, 0, re.reached || stopped
	re.decoder.Reset()
	return err
}
