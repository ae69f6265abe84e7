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

// bbolt never splits a leaf of four keys or fewer, however large, so a plain
// append rewrites the three or four entries before it. Four empty spacers after
// a large entry make the leaf split behind it, and it is written just once.
// They need keys, so entry i is stored under i*stride.
const (
	stride        = 8
	spacers       = 4
	spacedAtBytes = 8 << 10
)

// endKey marks the end of the log, so that the loss of its last entries shows.
const endKey uint64 = math.MaxUint64

// mmapBytes is address space only: 1 GiB, or less on 32 bits. Growing the
// mapping would block readers.
const mmapBytes = 1 << (26 + bits.UintSize/16)

// lockTimeout keeps bbolt from waiting for ever for a file that is in use.
const lockTimeout = time.Second

var stateKey = []byte("state")

type boltBackend struct {
	db    *raftboltdb.BoltStore
	found boltSurvey
}

// OpenBolt opens or creates a Store in one bbolt file.
func OpenBolt(path string, opts Options) (*Store, error) {
	backend, err := openBolt(path)
	if IsDiskFull(err) {
		opts.OnDiskFull()
		backend, err = openBolt(path)
	}
	if err != nil {
		return nil, err
	}
	return Open(backend, opts)
}

// NewBolt creates a backend in one file, for [Store.MoveTo].
func (*Store) NewBolt(path string) (Backend, error) { return openBolt(path) }

func openBolt(path string) (_ Backend, err error) {
	found, err := surveyBolt(path)
	if err != nil {
		return nil, err
	}
	defer guard(&err)()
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
	defer guard(&err)()
	err = b.db.GetLog(index*stride, &log)
	log.Index /= stride
	return log, err
}

func (b boltBackend) Append(logs []raft.Log) (err error) {
	defer guard(&err)()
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
	defer guard(&err)()
	return b.db.DeleteRange(first*stride, last*stride+stride-1)
}

func (b boltBackend) State() (value []byte, err error) {
	defer guard(&err)()
	value, err = b.db.Get(stateKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

func (b boltBackend) SetState(value []byte) (err error) {
	defer guard(&err)()
	return b.db.Set(stateKey, value)
}

func (b boltBackend) Close() error { return b.db.Close() }
