package encoded

import (
	"encoding/binary"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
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
	// Offsets is set only if the request asked for it. It is in the order in which the commit
	// first names its topics, and then by partition.
	Offsets []BaseOffset `json:"offsets,omitzero"`
	// Schedules is for the answer to a request that sets one schedule.
	Schedules ScheduleOutcome `json:"-"`
}

// BaseOffset says which offsets a commit's records got in one partition.
type BaseOffset struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`  // The offset of the commit's first record in the partition.
	Records   int64  `json:"records"` // How many it has there. Their offsets are consecutive.
}

// refusal is the JSON of an outcome's error.
type refusal struct {
	api.Error
	KeyBase64 *string `json:"key_base64,omitzero"`
}

// An encoded outcome is a tag, then its first position and the distance to its last,
// or its refusal as JSON. It is a reply, and part of the data format.
const (
	outcomeCommitted = iota
	outcomeReplayed
	outcomeRefused
	// outcomeOffsets adds a list of offsets to the outcome before it. A program of format 1
	// cannot read it, and never asks for it.
	outcomeOffsets
	// outcomeSchedules adds the count of cancellations and a [ScheduleOutcome] in the same way.
	outcomeSchedules
)

// AppendOutcomes appends the encoding of list.
func AppendOutcomes(dst []byte, list *Outcomes) ([]byte, error) {
	for _, o := range list.Outcomes {
		if o.Error != nil {
			form := refusal{Error: *o.Error}
			form.Key, form.KeyBase64 = jsonform.SplitKey(form.Key)
			text, err := json.Marshal(&form, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				return nil, err
			}
			dst = AppendBytes(append(dst, outcomeRefused), text)
			continue
		}
		tag := byte(outcomeCommitted)
		if o.Replayed {
			tag = outcomeReplayed
		}
		dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, tag), uint64(o.First)), uint64(o.Last-o.First))
		if s := o.Schedules; o.Cancelled > 0 || s != (ScheduleOutcome{}) {
			dst = binary.AppendUvarint(append(dst, outcomeSchedules), uint64(o.Cancelled))
			dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(s.Replaced)), s.LastDue)
		}
		if len(o.Offsets) > 0 {
			dst = binary.AppendUvarint(append(dst, outcomeOffsets), uint64(len(o.Offsets)))
			for _, base := range o.Offsets {
				dst = binary.AppendUvarint(AppendBytes(dst, base.Topic), uint64(base.Partition))
				dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(base.Offset)), uint64(base.Records))
			}
		}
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
		case tag == outcomeOffsets && len(list.Outcomes) > 0:
			last := &list.Outcomes[len(list.Outcomes)-1]
			for range d.Count(4) {
				last.Offsets = append(last.Offsets, BaseOffset{string(d.Bytes()), int(d.Uint()), int64(d.Uint()), int64(d.Uint())})
			}
			continue
		case tag == outcomeSchedules && len(list.Outcomes) > 0:
			last := &list.Outcomes[len(list.Outcomes)-1]
			last.Cancelled, last.Schedules = int(d.Uint()), ScheduleOutcome{int(d.Uint()), d.Int()}
			continue
		case tag > outcomeRefused, len(list.Outcomes) == validate.MaxBatchCommits:
			return nil, errors.New("an outcome is malformed")
		case tag == outcomeRefused:
			var form refusal
			if err := json.Unmarshal(d.Bytes(), &form); err != nil {
				return nil, err
			}
			form.Key, _ = jsonform.JoinKey(form.Key, form.KeyBase64) // The refusal stands without its key.
			o.Error = &form.Error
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
