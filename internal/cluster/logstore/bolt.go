package logstore

import (
	"errors"
	"math"
	"math/bits"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// bbolt never splits a leaf of four keys or fewer, however large, so a plain append
// rewrites the three or four entries before it. Four empty spacer rows after a large entry
// make the leaf split there, so the entry is written only once. The spacers need keys, so
// entry i is stored under i*stride.
const (
	stride        = 8
	spacers       = 4
	spacedAtBytes = 8 << 10
)

// endKey is a row after the last entry. If it is missing, the end of the log was lost.
const endKey uint64 = math.MaxUint64

// mmapBytes is the initial size of the mapping: 1 GiB, or less on 32 bits. It costs only
// address space, and growing the mapping would block readers.
const mmapBytes = 1 << (26 + bits.UintSize/16)

// lockTimeout keeps bbolt from waiting for ever for a file that is in use.
const lockTimeout = time.Second

var stateKey = []byte("state")

type boltBackend struct {
	db    *raftboltdb.BoltStore
	found boltContents
}

func openBolt(path string) (_ backend, err error) {
	found, err := checkBolt(path)
	if err != nil {
		return nil, err
	}
	defer catchFaults(&err)()
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:         lockTimeout,
			NoFreelistSync:  true,
			FreelistType:    bbolt.FreelistMapType,
			InitialMmapSize: mmapBytes,
		},
	})
	if err != nil {
		return nil, err
	}
	if !found.hasEnd {
		if err := db.StoreLog(&raft.Log{Index: endKey}); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return boltBackend{db, found}, nil
}

func (b boltBackend) Bounds() (first, last uint64, err error) {
	return b.found.first / stride, b.found.last / stride, nil
}

func (b boltBackend) Get(index uint64) (log raft.Log, err error) {
	if b.found.malformed[index*stride] {
		return log, errDamaged("its row cannot be decoded")
	}
	defer catchFaults(&err)()
	err = b.db.GetLog(index*stride, &log)
	log.Index /= stride
	return log, err
}

func (b boltBackend) Append(logs []raft.Log) (err error) {
	defer catchFaults(&err)()
	rows := make([]*raft.Log, 0, len(logs)+spacers)
	size := 0
	for _, log := range logs {
		log.Index *= stride
		size += len(log.Data)
		rows = append(rows, &log)
	}
	if size >= spacedAtBytes {
		for range spacers {
			rows = append(rows, &raft.Log{Index: rows[len(rows)-1].Index + 1})
		}
	}
	return b.db.StoreLogs(rows)
}

func (b boltBackend) Delete(first, last uint64) (err error) {
	defer catchFaults(&err)()
	return b.db.DeleteRange(first*stride, last*stride+stride-1)
}

func (b boltBackend) State() (value []byte, err error) {
	defer catchFaults(&err)()
	value, err = b.db.Get(stateKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

func (b boltBackend) SetState(value []byte) (err error) {
	defer catchFaults(&err)()
	return b.db.Set(stateKey, value)
}

func (b boltBackend) Close() error { return b.db.Close() }
