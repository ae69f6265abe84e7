package encoded

import (
	"encoding/binary"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// Outcomes answers a [Batch], with one outcome for each of its commits.
type Outcomes struct {
	Outcomes []Outcome `json:"outcomes"`
}

// Outcome is a commit's result or its refusal.
type Outcome struct {
	api.Committed
	Error *api.Error `json:"error,omitzero"`
}

// An encoded outcome is a tag, then its first position and the distance to its last,
// or its refusal as JSON. It is a reply, and part of the data format.
const (
	outcomeCommitted = iota
	outcomeReplayed
	outcomeRefused
)

// AppendOutcomes appends the encoding of list.
func AppendOutcomes(dst []byte, list *Outcomes) ([]byte, error) {
	for _, o := range list.Outcomes {
		if o.Error != nil {
			refusal, err := json.Marshal(o.Error, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				return nil, err
			}
			dst = AppendBytes(append(dst, outcomeRefused), refusal)
			continue
		}
		tag := byte(outcomeCommitted)
		if o.Replayed {
			tag = outcomeReplayed
		}
		dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, tag), uint64(o.First)), uint64(o.Last-o.First))
	}
	return dst, nil
}

// ParseOutcomes reads what [AppendOutcomes] wrote.
func ParseOutcomes(data []byte) (*Outcomes, error) {
	list := &Outcomes{make([]Outcome, 0, min(len(data)/4+1, validate.MaxBatchCommits))}
	d := Decoder{Rest: data}
	for len(d.Rest) > 0 {
		var o Outcome
		switch tag := d.Uint(); {
		case tag > outcomeRefused, len(list.Outcomes) == validate.MaxBatchCommits:
			return nil, errors.New("an outcome is malformed")
		case tag == outcomeRefused:
			refusal := new(api.Error)
			if err := json.Unmarshal(d.Bytes(), refusal); err != nil {
				return nil, err
			}
			o.Error = refusal
		default:
			o.First, o.Replayed = api.Position(d.Uint()), tag == outcomeReplayed
			o.Last = o.First + api.Position(d.Uint())
		}
		list.Outcomes = append(list.Outcomes, o)
	}
	if d.Bad {
		return nil, errors.New("an outcome is cut short")
	}
	return list, nil
}
