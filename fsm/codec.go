package fsm

import (
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// An encoded CommitRequest is FullDisk, then extrasMark and the extras as JSON if it has
// any, and then the batch. No batch starts with extrasMark.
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
	return append(dst, req.Data...), nil
}

func decodeCommitRequest(data []byte) (*command.Commit, error) {
	d := encoded.Decoder{Rest: data}
	req := &command.Commit{FullDisk: string(d.Bytes())}
	if len(d.Rest) > 0 && d.Rest[0] == extrasMark {
		d.Fixed(1)
		if err := json.Unmarshal(d.Bytes(), &req.Extras, store.JSON); err != nil {
			return nil, err
		}
	}
	if d.Bad {
		return nil, errors.New("it is cut short")
	}
	req.Data = d.Rest
	return req, nil
}

var outcomesCodec = codec[encoded.Outcomes]{append: encoded.AppendOutcomes, decode: encoded.ParseOutcomes}
