package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime/debug"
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

// mmapBytes is address space only: 1 GiB, or less on 32 bits. Growing the
// mapping would block readers.
const mmapBytes = 1 << (26 + bits.UintSize/16)

// lockTimeout keeps bbolt from waiting for ever for a file that is in use.
const lockTimeout = time.Second

var stateKey = []byte("state")

type boltBackend struct{ db *raftboltdb.BoltStore }

// OpenBolt opens or creates a Store in one bbolt file.
func OpenBolt(path string, opts Options) (*Store, error) {
	backend, err := openBolt(path)
	if isDiskFull(err) {
		opts.OnDiskFull()
		backend, err = openBolt(path)
	}
	if err != nil {
		return nil, err
	}
	return Open(backend, opts)
}

func openBolt(path string) (_ Backend, err error) {
	if err := walkBolt(path); err != nil {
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
	return boltBackend{db}, nil
}

// walkBolt visits every page of an existing file. Opening it for writing does
// the same, but on a goroutine of bbolt's, where damage would end the process.
func walkBolt(path string) (err error) {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return nil
	}
	defer guard(&err)()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("the file is cut short: it has %d of %d bytes", info.Size(), tx.Size())
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				if bytes.Compare(previous, key) >= 0 {
					return errors.New("the file is damaged: its keys are out of order")
				}
				previous = key
				return nil
			})
		})
	})
}

// guard turns the panics and memory faults with which bbolt meets a damaged
// file into an error. Defer what it returns.
func guard(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if p := recover(); p != nil {
			*err = fmt.Errorf("the file is damaged: %v", p)
		}
	}
}

func (b boltBackend) Bounds() (first, last uint64, err error) {
	defer guard(&err)()
	if first, err = b.db.FirstIndex(); err == nil {
		last, err = b.db.LastIndex()
	}
	return first / stride, last / stride, err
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
