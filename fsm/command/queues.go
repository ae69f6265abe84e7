package command

import (
	"time"

	"github.com/logd/logd/api"
)

// Receive delivers up to Limit of a queue's records, and up to Ahead more.
type Receive struct {
	api.ConsumerKey
	Instance string        `json:"instance,omitzero"`
	Version  int           `json:"version,omitzero"`
	Limit    int           `json:"limit,omitzero"`
	Wait     time.Duration `json:"wait,omitzero"`
	Ahead    int           `json:"ahead,omitzero"`
	Isolate  bool          `json:"isolate,omitzero"`
}

// Ack acknowledges deliveries.
type Ack struct {
	api.ConsumerKey
	Receipts []string `json:"receipts"`
}

// Nack returns deliveries to their queue.
type Nack struct {
	api.ConsumerKey
	Receipts  []string       `json:"receipts"`
	Delay     *time.Duration `json:"delay,omitzero"`
	Error     string         `json:"error,omitzero"`
	Transient bool           `json:"transient,omitzero"`
	Unstarted bool           `json:"unstarted,omitzero"`
}

// Extend gives deliveries Timeout, or else the ack timeout, from now.
type Extend struct {
	api.ConsumerKey
	Receipts []string      `json:"receipts"`
	Timeout  time.Duration `json:"timeout,omitzero"`
}

// DeadLetters selects dead letters to purge or redrive: those at Positions, or all.
type DeadLetters struct {
	api.ConsumerKey
	Positions []api.Position `json:"positions,omitzero"`
	// AsOf, from a listing, leaves out the letters that have come since.
	AsOf uint64 `json:"as_of,omitzero" since:"2"`
}

// CountResult is how many dead letters were purged or redriven.
type CountResult struct {
	Count int `json:"count"`
}
