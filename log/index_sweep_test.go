package log

import (
	"slices"
	"strconv"
	"testing"

	"github.com/logd/logd/api"
)

func TestASweepLooksUpOnlyThePositionsThatItDoesNotRemember(t *testing.T) {
	const records, keys, stepWork = 10_000, 100, 512
	for _, restarted := range []bool{false, true} {
		x := newFixture(t, api.ReadModel, 1)
		drafts := make([]api.Draft, records)
		for i := range drafts {
			if drafts[i].Key = strconv.Itoa(i % keys); i%1000 == 0 {
				drafts[i].Key = "once " + strconv.Itoa(i)
			}
		}
		x.append(drafts...)
		x.write(func(w *Writer) { w.RemoveObsolete(1, slices.Collect(w.Superseded(w.Topic(1)))) })
		if restarted {
			x.reload()
		}
		steps := 0
		for done := false; !done; steps++ {
			x.write(func(w *Writer) { done = w.Sweep(1, stepWork) })
		}
		if restarted && steps < records/stepWork/2 || !restarted && steps > 1 {
			t.Errorf("restarted: %v, the sweep took %d steps", restarted, steps)
		}
		x.read(func(r *Reader, topic *Topic) {
			var held, indexed []api.Position
			for rec := range r.Each(Range{Topic: topic, Through: End}) {
				held = append(held, rec.Position)
			}
			for run := range r.runs(topic, 0, 1) {
				indexed = append(indexed, run.positions...)
			}
			if !slices.Equal(indexed, held) || len(held) != keys+records/1000 {
				t.Errorf("restarted: %v, the index lists %v, and the topic holds %v", restarted, indexed, held)
			}
		})
	}
}
