package queue

import (
	"encoding/binary"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/log"
)

// Delivery identifies one delivery of a job. It is part of a receive's stored result.
type Delivery struct {
	Position api.Position
	Topic    log.TopicID
	Redriven bool
	Receipt  uint64
	Attempt  int
}

// Append appends the delivery's encoding, which is part of the data format.
func (d Delivery) Append(dst []byte) []byte {
	var redriven uint64
	if d.Redriven {
		redriven = 1
	}
	for _, n := range [...]uint64{uint64(d.Position), uint64(d.Topic), redriven, d.Receipt, uint64(d.Attempt)} {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// ReadDelivery reads what [Delivery.Append] wrote.
func ReadDelivery(d *encoded.Decoder) Delivery {
	return Delivery{api.Position(d.Uint()), log.TopicID(d.Uint()), d.Uint() != 0, d.Uint(), int(d.Uint())}
}

// Token returns the receipt that a worker gets.
func (d Delivery) Token(env *consumers.Env, queue consumers.ID) string {
	return env.EncodeToken(consumers.ReceiptToken, consumers.Token{Consumer: queue, Index: uint64(d.Position), Serial: d.Receipt})
}

// maxStride is how far apart two deliveries may be for one scan to fetch both.
const maxStride = 16

// follows reports whether the scan that fetched previous should continue to d.
func (d Delivery) follows(previous Delivery) bool {
	return !d.Redriven && d.Topic == previous.Topic && d.Position > previous.Position && d.Position-previous.Position <= maxStride
}

// Fetch returns the deliveries with their records and receipts. It leaves out those whose
// records have since been removed.
func Fetch(env *consumers.Env, c *consumers.Consumer, deliveries []Delivery) []reads.Delivery {
	opened := slices.Grow([]reads.Delivery(nil), len(deliveries))
	open := func(d Delivery, rec encoded.Record) {
		rec.Body = slices.Clone(rec.Body)
		opened = append(opened, reads.Delivery{Receipt: d.Token(env, c.ID), Attempt: d.Attempt, Record: rec})
	}
	var n int
	for ; len(deliveries) > 0; deliveries = deliveries[n:] {
		first := deliveries[0]
		if n = 1; first.Redriven {
			if rec, held := c.Copy(env.Rows, first.Position); held {
				if rec, held = env.WholeCopy(&rec); held {
					open(first, rec)
				}
			}
			continue
		}
		for n < len(deliveries) && deliveries[n].follows(deliveries[n-1]) {
			n++
		}
		t, run := env.Topic(first.Topic), deliveries[:n]
		if t == nil {
			continue
		}
		for rec := range env.Each(log.Range{Topic: t, After: first.Position - 1, Through: run[n-1].Position}) {
			for run[0].Position < rec.Position {
				run = run[1:]
			}
			if run[0].Position == rec.Position {
				open(run[0], env.Whole(rec))
			}
		}
	}
	return opened
}
