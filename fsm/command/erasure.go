package command

import "github.com/logd/logd/api"

// Erase begins the erasure of a key's records, and takes its first step. If the key has more
// pending schedules than one command removes, it only removes some, and must be sent again.
type Erase struct {
	Topic string `json:"topic"`
	Key   []byte `json:"key"`
	// Work is as in [EraseStep].
	Work int `json:"work"`
	// Schedules and Cursor are those of the previous result, if the command is sent again.
	Schedules int64  `json:"schedules,omitzero"`
	Cursor    []byte `json:"cursor,omitzero"`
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
	// Tombstone is 0 if the erasure has not begun. Schedules then counts those removed so far,
	// and Cursor says where their removal continues.
	Tombstone api.Position `json:"tombstone"`
	Schedules int64        `json:"schedules,omitzero"`
	Cursor    []byte       `json:"cursor,omitzero"`
	Done      bool         `json:"done,omitzero"`
}
