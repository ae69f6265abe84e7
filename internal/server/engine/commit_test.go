package engine

import (
	"bytes"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/store"
)

func TestALargeCommitIsStoredAsItWasCompressed(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	value := bytes.Repeat([]byte("compressible "), 80)
	n.commit(api.Commit{IdempotencyKey: "once", Records: slices.Repeat([]api.Draft{{Topic: "t", Value: value}}, 80)})
	for _, n := range []node{n, restored(t, n.backup())} {
		peek(n.Engine, func(v *fsm.View) (stored int) {
			for _, chunk := range v.Rows.Rows(store.Chunks.Key(), (store.Chunks + 1).Key()) {
				stored += len(chunk)
			}
			topic := v.Named("t")
			if last, _ := v.Get(topic, topic.HighWaterMark); stored > 8*len(value) || topic.Records != 80 || !bytes.Equal(last.Decode().Value, value) {
				t.Errorf("%d records take %d bytes, and the last is %q", topic.Records, stored, last.Body)
			}
			return stored
		})
	}
}
