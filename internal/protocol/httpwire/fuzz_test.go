package httpwire

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// Any request that a server accepts can be encoded again, and decodes to the same value.
func FuzzRequest(f *testing.F) {
	ops, rng := wire.Ops(), rand.New(rand.NewPCG(3, 4))
	for i, op := range ops {
		if op != wire.Commit.Op {
			target, body, _, _ := encodeRequest(op, filled(rng, op.In))
			_, query, _ := strings.Cut(target, "?")
			f.Add(uint8(i), query, body)
		}
	}
	f.Fuzz(func(t *testing.T, row uint8, query string, body []byte) {
		op := ops[int(row)%len(ops)]
		in := reflect.New(op.In).Interface()
		if err := DecodeRequest(in, op.Method, op.Path, pathValues, query, body); err != nil || op == wire.Commit.Op {
			if code := api.CodeOf(err); err != nil && code != api.ErrInvalid && code != api.ErrTooLarge {
				t.Fatal(err)
			}
			return
		}
		target, body, _, err := encodeRequest(op, in)
		_, query, _ = strings.Cut(target, "?")
		again := reflect.New(op.In).Interface()
		if err == nil {
			err = DecodeRequest(again, op.Method, op.Path, pathValues, query, body)
		}
		want, _ := Marshal(in)
		if got, _ := Marshal(again); err != nil || string(got) != string(want) {
			t.Fatalf("%s came back as %s, %v", want, got, err)
		}
	})
}

func FuzzReply(f *testing.F) {
	ops, rng := wire.Ops(), rand.New(rand.NewPCG(5, 6))
	for i, op := range ops {
		f.Add(uint8(i), frameOf(filled(rng, op.Out)))
	}
	f.Add(uint8(0), []byte("\x01\x80\x80\x80\x80\x80\x20"))
	f.Add(uint8(0), AppendProblem(nil, 409, filled(rng, reflect.TypeFor[api.Error]()).(*api.Error)))
	f.Fuzz(func(t *testing.T, row uint8, data []byte) {
		_ = parseProblem(nil, data)
		out := reflect.New(ops[int(row)%len(ops)].Out).Interface()
		err := decodeFrame(data, out)
		if err == nil {
			_, err = Marshal(out)
		}
		if api.CodeOf(err) != "" {
			t.Fatalf("a bad reply looks like a refusal: %v", err)
		}
	})
}
