package store

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Applied says how much of the replicated log a store holds. It is written in the same
// batch as the effects of the entries up to Index.
type Applied struct {
	// Index and Term name the last entry applied.
	Index, Term uint64
	// Cluster is the ID of the cluster whose log it is.
	Cluster string
	// Configuration is the membership as of Index, in the replica's encoding,
	// and ConfigurationIndex is the entry that set it.
	Configuration      []byte
	ConfigurationIndex uint64
}

const (
	appliedVersion = 1
	// appliedFixedBytes covers the version, three numbers and the length of Cluster.
	appliedFixedBytes = 1 + 4*8
)

var appliedKey = Replication.Key()

// Put adds a to the batch.
func (a Applied) Put(b *pebble.Batch) error {
	value := make([]byte, 1, appliedFixedBytes+len(a.Cluster)+len(a.Configuration))
	value[0] = appliedVersion
	for _, n := range [...]uint64{a.Index, a.Term, a.ConfigurationIndex, uint64(len(a.Cluster))} {
		value = binary.BigEndian.AppendUint64(value, n)
	}
	return b.Set(appliedKey, append(append(value, a.Cluster...), a.Configuration...), nil)
}

// ReadApplied returns what was last put, or the zero value for a new store.
func ReadApplied(r pebble.Reader) (Applied, error) {
	value, closer, err := r.Get(appliedKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return Applied{}, nil
	}
	if err != nil {
		return Applied{}, fmt.Errorf("read the applied index: %w", err)
	}
	defer closer.Close()
	number := func(i int) uint64 { return binary.BigEndian.Uint64(value[1+8*i:]) }
	if len(value) < appliedFixedBytes || value[0] != appliedVersion || number(3) > uint64(len(value)-appliedFixedBytes) {
		return Applied{}, errors.New("read the applied index: it is damaged, or from a newer version of logd")
	}
	rest := value[appliedFixedBytes:]
	return Applied{
		Index:              number(0),
		Term:               number(1),
		ConfigurationIndex: number(2),
		Cluster:            string(rest[:number(3)]),
		Configuration:      append([]byte(nil), rest[number(3):]...),
	}, nil
}
