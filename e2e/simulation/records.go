package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/logd/logd/api"
)

// The topics that clients write. Only the cluster appends to timers, and consumers read inputs.
const (
	plainTopic, registerTopic = "plain", "registers"
	inputTopic, timerTopic    = "inputs", "timers"
)

// entry is a record, reduced to what names it.
type entry struct {
	position   api.Position
	topic, key string
	source
}

// source says which record of which operation a value is. A value that no client wrote has op -1.
type source struct{ op, part int }

func (e entry) String() string {
	return fmt.Sprintf("%s/%s@%d=%d.%d", e.topic, e.key, e.position, e.op, e.part)
}

const (
	sourceBytes     = 5
	maxPaddingBytes = 96 << 10
)

// noise does not compress.
var noise = func() []byte {
	b := make([]byte, 2*maxPaddingBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
}()

// padding is mostly short. Now and then it spans sectors, or puts its commit in the next size class.
func (s source) padding() []byte {
	size := s.op % 16
	switch {
	case s.op%9973 == 100:
		size = maxPaddingBytes
	case s.op%101 == 0:
		size = 3000
	}
	return noise[(s.op*31+s.part)%maxPaddingBytes:][:size]
}

func (s source) value() []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(s.op)), byte(s.part)), s.padding()...)
}

func entryOf(r api.Record) entry {
	e := entry{r.Position, r.Topic, r.Key, source{op: -1}}
	if len(r.Value) >= sourceBytes {
		if s := (source{int(binary.BigEndian.Uint32(r.Value)), int(r.Value[4])}); bytes.Equal(r.Value[sourceBytes:], s.padding()) {
			e.source = s
		}
	}
	return e
}

// destination returns where an operation puts one of its records. All but the first go to plainTopic.
func (o *op) destination(part int) (topic, key string) {
	if part == 0 {
		return o.topic, o.key
	}
	return plainTopic, o.key
}

func (o *op) drafts() []api.Draft {
	drafts := make([]api.Draft, o.parts)
	for part := range drafts {
		drafts[part].Topic, drafts[part].Key = o.destination(part)
		drafts[part].Value = source{o.id, part}.value()
	}
	return drafts
}
