package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"time"

	"github.com/go-json-experiment/json/v1"
)

// State is everything in the log store but the entries. It is saved as one record, so that
// a crash cannot pair one vote's term with another vote's candidate.
type State struct {
	// Node is the ID of the node whose log this is. It is empty in a new log.
	Node string `json:"node"`

	Term     uint64 `json:"term"`
	VoteTerm uint64 `json:"vote_term"`
	Vote     []byte `json:"vote"`

	Snapshot Marker `json:"snapshot"`
	Purge    Purge  `json:"purge,omitzero"`
	// Acknowledged is the last committed entry that each member is known to have stored,
	// by ID.
	Acknowledged map[string]uint64 `json:"held,omitempty"`
}

// Purge is the node's progress in removing deleted data from its files. The times are from
// its own clock, in Unix milliseconds.
type Purge struct {
	// Through is the entry up to which a purge is pending, or 0. Scheduled is when it was
	// set.
	Through   uint64 `json:"through,omitzero"`
	Scheduled int64  `json:"noted,omitzero"`
	// LastFull is when the last purge of the whole store was scheduled. Everything that
	// was deleted before then is gone, marked or not.
	LastFull int64 `json:"swept,omitzero"`
}

// Marker stands for a Raft snapshot. It records that a store durably holds the effects of
// the log through Index.
type Marker struct {
	// Store numbers the store's directory.
	Store uint64 `json:"store"`

	Index              uint64 `json:"index"`
	Term               uint64 `json:"term"`
	Configuration      []byte `json:"configuration"`
	ConfigurationIndex uint64 `json:"configuration_index"`
	// Installed says that the store came from another node or a backup, and supersedes a
	// log that does not lead up to it.
	Installed bool `json:"installed"`
}

// The keys of hashicorp/raft's StableStore.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVote     = "LastVoteCand"
)

// errNotFound has the text that Raft compares with.
var errNotFound = errors.New("not found")

func encodeState(state State) []byte {
	body, _ := json.Marshal(state) // Its fields cannot fail.
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, castagnoli)), body...)
}

func decodeState(record []byte) (state State, err error) {
	if record == nil {
		return state, nil
	}
	if len(record) < 4 || binary.BigEndian.Uint32(record) != crc32.Checksum(record[4:], castagnoli) {
		return state, errors.New("the record of its votes is damaged")
	}
	return state, json.Unmarshal(record[4:], &state)
}

// State returns what was last saved.
func (s *Store) State() State { return *s.state.Load() }

// Update durably changes the state.
func (s *Store) Update(change func(*State)) error {
	return s.write(func() error {
		state := s.State()
		change(&state)
		if err := s.backend.SetState(encodeState(state)); err != nil {
			return err
		}
		s.state.Store(&state)
		return nil
	})
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyVoteTerm:
		s.pendingVoteTerm = value // Set saves it, with the candidate.
		return nil
	case keyTerm:
		// Raft would panic on an error, so wait out a full disk.
		for value != s.State().Term {
			err := s.Update(func(state *State) { state.Term = value })
			if err == nil {
				break
			}
			if s.stopped.Load() != nil {
				runtime.Goexit()
			}
			time.Sleep(diskFullPause)
		}
		return nil
	}
	return fmt.Errorf("unknown Raft key %q", key)
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	if string(key) != keyVote {
		return fmt.Errorf("unknown Raft key %q", key)
	}
	return s.Update(func(state *State) { state.VoteTerm, state.Vote = s.pendingVoteTerm, value })
}

// GetUint64 implements raft.StableStore.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.State().Term, nil
	case keyVoteTerm:
		return s.State().VoteTerm, nil
	}
	return 0, errNotFound
}

// Get implements raft.StableStore.
func (s *Store) Get(key []byte) ([]byte, error) {
	if vote := s.State().Vote; string(key) == keyVote && vote != nil {
		return vote, nil
	}
	return nil, errNotFound
}
