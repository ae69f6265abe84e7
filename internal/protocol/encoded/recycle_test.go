package encoded

import (
	"bytes"
	"testing"
)

func TestARecycledBufferServesOneListAtATime(t *testing.T) {
	fill := func(b byte) (l Records) {
		l.Append(&Record{Position: 1, Topic: "t", Body: Body{0, b}})
		l.Reserve(minPooledBytes)
		l.Append(&Record{Position: 2, Topic: "t", Body: Body{0, b}})
		return l
	}
	first := fill('a')
	first.Recycle()
	first.Recycle()
	for i, l := range []Records{fill(0), fill(1), fill(2)} {
		records := l.Decode()
		if want := []byte{byte(i)}; len(records) != 2 || !bytes.Equal(records[0].Value, want) || !bytes.Equal(records[1].Value, want) {
			t.Errorf("list %d holds %v", i, records)
		}
	}
}
