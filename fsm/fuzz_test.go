package fsm

import (
	"bytes"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/testkit"
)

// FuzzCodecs reads its input as a command, and as each result that is not JSON.
func FuzzCodecs(f *testing.F) {
	f.Add([]byte("\x00\x00\x01\x00\x02\x02{}"))
	f.Add([]byte("\x01" + `{"code":"conflict"}`))
	f.Add([]byte("\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Add([]byte("\x00\x07\x09\x01\x00\x03\x01"))
	commit := &command.Commit{FullDisk: "a", Extras: command.CommitExtras{KeyOwner: new("me"), Offsets: true}}
	commit.Add(&api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Value: bytes.Repeat([]byte("v"), 10_000)}}})
	commit.Compress = true
	scoped := Commit
	scoped.scope = new(access.Scope)
	f.Add(testkit.Must(scoped.Encode(commit, command.RequestID{Deadline: time.UnixMilli(1000)})))

	f.Fuzz(func(t *testing.T, data []byte) {
		if out, err := Commit.Decode(data); (out == nil) == (err == nil) || out != nil && len(out.Outcomes) > len(data) {
			t.Fatalf("%+v, %v", out, err)
		}
		if out, err := Receive.Decode(data); (out == nil) == (err == nil) || out != nil && len(out.Deliveries) > len(data) {
			t.Fatalf("%+v, %v", out, err)
		}
		if n := new(Machine).Expansion(data); n < 0 {
			t.Fatalf("it expands by %d bytes", n)
		}
		in, _, ok := Commit.Peek(data)
		if !ok || bytes.HasPrefix(in.Data, []byte{extrasMark}) { // No batch starts so.
			return
		}
		once := testkit.Must(Commit.Encode(in, command.RequestID{}))
		again, _, ok := Commit.Peek(once)
		if !ok || again.FullDisk != in.FullDisk || !bytes.Equal(again.Data, in.Data) || !bytes.Equal(testkit.Must(Commit.Encode(again, command.RequestID{})), once) {
			t.Fatalf("%+v came back as %+v", in, again)
		}
	})
}
