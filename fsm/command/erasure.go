package command

import "github.com/logd/logd/api"

// Erase begins the erasure of a key's records, and takes its first step.
type Erase struct {
	Topic string `json:"topic"`
	Key   []byte `json:"key"`
	// Work is as in [EraseStep].
	Work int `json:"work"`
}

// EraseStep takes the next step of an erasure, if it is unfinished.
type EraseStep struct {
	// Tombstone identifies the erasure.
	Tombstone api.Position `json:"tombstone"`
	// Work is about how many small records the step may remove. At 0 it removes one.
	Work int `json:"work"`
}

// EraseResult is the result of [Erase] and [EraseStep].
type EraseResult struct {
	Tombstone api.Position `json:"tombstone"`
	Done      bool         `json:"done,omitzero"`
}
