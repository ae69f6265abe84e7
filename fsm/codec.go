package fsm

import (
	"encoding/binary"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// extrasMark announces the extras of a commit command. The command is encoded as FullDisk,
// then this mark and the extras as JSON if there are any, and then the batch. No batch
// starts with this byte.
const extrasMark = 0

var commitCodec = codec[command.Commit]{append: appendCommitRequest, decode: decodeCommitRequest}

func appendCommitRequest(dst []byte, req *command.Commit) ([]byte, error) {
	dst = encoded.AppendBytes(dst, req.FullDisk)
	if !reflect.ValueOf(&req.Extras).Elem().IsZero() {
		extras, err := json.Marshal(&req.Extras, store.JSON)
		if err != nil {
			return nil, err
		}
		dst = encoded.AppendBytes(append(dst, extrasMark), extras)
	}
	if req.Compress {
		return req.AppendCompressed(dst), nil
	}
	return append(dst, req.Data...), nil
}

// Expansion returns how many bytes an encoded command gains when it is decompressed.
func (*Machine) Expansion(data []byte) int {
	c, ok := parseCommand(data)
	if !ok || c.number != Commit.number {
		return 0
	}
	_, _, batch, _ := splitCommitRequest(c.argument)
	return batch.Expansion()
}

func splitCommitRequest(data []byte) (fullDisk, extras []byte, batch encoded.Batch, ok bool) {
	d := encoded.Decoder{Rest: data}
	fullDisk = d.Bytes()
	if len(d.Rest) > 0 && d.Rest[0] == extrasMark {
		d.Fixed(1)
		extras = d.Bytes()
	}
	return fullDisk, extras, encoded.Batch{Data: d.Rest}, !d.Bad
}

func decodeCommitRequest(data []byte) (*command.Commit, error) {
	fullDisk, extras, batch, ok := splitCommitRequest(data)
	if !ok {
		return nil, errors.New("it is cut short")
	}
	req := &command.Commit{Batch: batch, FullDisk: string(fullDisk)}
	if extras == nil {
		return req, nil
	}
	return req, json.Unmarshal(extras, &req.Extras, store.JSON)
}

var outcomesCodec = codec[encoded.Outcomes]{append: encoded.AppendOutcomes, decode: encoded.ParseOutcomes}

// codec encodes and decodes a command's argument or its result.
type codec[T any] struct {
	append func(dst []byte, v *T) ([]byte, error)
	decode func(data []byte) (*T, error)
}

// ignoreUnknownFields lets a node read the result of a newer leader. It must not be used
// for an argument: a replica that skipped a field would differ from the others.
var ignoreUnknownFields = json.RejectUnknownMembers(false)

func jsonCodec[T any](options ...json.Options) codec[T] {
	reading := json.JoinOptions(store.JSON, json.JoinOptions(options...))
	return codec[T]{
		append: func(dst []byte, v *T) ([]byte, error) {
			data, err := json.Marshal(v, store.JSON)
			return append(dst, data...), err
		},
		decode: func(data []byte) (*T, error) {
			v := new(T)
			return v, json.Unmarshal(data, v, reading)
		},
	}
}

var receivedCodec = codec[Received]{
	append: func(dst []byte, r *Received) ([]byte, error) {
		dst = binary.AppendUvarint(dst, uint64(r.Consumer))
		for _, d := range r.Deliveries {
			dst = d.Append(dst)
		}
		return dst, nil
	},
	decode: func(data []byte) (*Received, error) {
		d := encoded.Decoder{Rest: data}
		r := &Received{Consumer: consumers.ID(d.Uint())}
		for len(d.Rest) > 0 {
			r.Deliveries = append(r.Deliveries, queue.ReadDelivery(&d))
		}
		if d.Bad {
			return nil, errors.New("a delivery is cut short")
		}
		return r, nil
	},
}
