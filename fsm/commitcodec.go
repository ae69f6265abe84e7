package fsm

import (
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// CommitExtras is what the proposing node adds to a batch. Most batches have none.
type CommitExtras struct {
	// KeyOwner is whose the batch's idempotency keys are, if it has any.
	KeyOwner *string `json:"key_owner,omitzero"`
	// Events says that the commits hold CloudEvents, and nothing else.
	Events bool `json:"events,omitzero"`
	// Survey is what the node found of the commits' conditions.
	Survey *Survey `json:"survey,omitzero"`
	// Import is the progress that the batch makes, if it is part of an import.
	Import *ImportStep `json:"import,omitzero"`
}

// An encoded CommitRequest is FullDisk, then extrasMark and the extras as JSON if it has
// any, and then the batch. No batch starts with extrasMark.
const extrasMark = 0

var commitCodec = codec[CommitRequest]{append: appendCommitRequest, decode: decodeCommitRequest}

func appendCommitRequest(dst []byte, req *CommitRequest) ([]byte, error) {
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

func decodeCommitRequest(data []byte) (*CommitRequest, error) {
	d := encoded.Decoder{Rest: data}
	req := &CommitRequest{FullDisk: string(d.Bytes())}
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
