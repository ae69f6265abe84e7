package fsm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// pin changes nothing. It gives replicas a common point at which to compare hashes. They
// group entries into batches differently, so under steady writes they might never publish
// the state at the same entry, but each ends its batch at an entry that holds this
// command.
func (s *state) pin(*command.None) (*command.None, *api.Error) { return none, nil }

// EndsBatch reports whether the last entry holds a [Pin], so that no later entry may be
// applied in the same batch.
func (*Machine) EndsBatch(entries []store.Entry) bool {
	return len(entries) > 0 && slices.ContainsFunc(entries[len(entries)-1].Commands, func(command []byte) bool {
		return len(command) > 0 && command[0] == pinNumber
	})
}

const pinNumber = 40

// Freeze returns a machine that stays at the latest state, and supports only Read and
// Close. Until it is closed, the store keeps whatever that state holds.
func (m *Machine) Freeze() (*Machine, error) {
	v, err := m.acquire()
	if err != nil {
		return nil, err
	}
	return &Machine{current: v}, nil
}

// Hash returns a hash of the records, their offsets and the state. It leaves out the indexes, which
// follow from the records, and the stored request results, whose wording may differ
// between versions of logd. It reads the whole store.
func (v *View) Hash(ctx context.Context) (string, error) {
	h := sha256.New()
	var lengths []byte
	topicRows := v.CurrentTopicRows()
	for key, value := range v.Rows.Rows(store.Chunks.Key(), []byte{0xff}) {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if store.Span(key[0]) == store.RequestReceipts {
			value = nil
		} else if current, ok := topicRows[string(key)]; ok {
			value = current
		}
		lengths = binary.AppendUvarint(binary.AppendUvarint(lengths[:0], uint64(len(key))), uint64(len(value)))
		h.Write(lengths)
		h.Write(key)
		h.Write(value)
	}
	if v.Features() >= 2 { // A member of format 1 hashes no offsets, and must get the same result.
		if err := v.hashOffsets(ctx, h); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

func (v *View) hashOffsets(ctx context.Context, h hash.Hash) error {
	var pair []byte
	for _, t := range v.All() {
		for partition := range t.Partitions {
			for position, offset := range v.HeldOffsets(t, partition) {
				if err := ctx.Err(); err != nil {
					return err
				}
				pair = binary.AppendUvarint(binary.AppendUvarint(pair[:0], uint64(position)), uint64(offset))
				h.Write(pair)
			}
		}
	}
	return nil
}
