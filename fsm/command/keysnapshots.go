package command

import "github.com/logd/logd/api"

// PutKeySnapshot stores the state of a fold, for the key of the record at Position.
type PutKeySnapshot struct {
	Topic    string       `json:"topic"`
	Name     string       `json:"name"`
	Version  string       `json:"version"`
	Position api.Position `json:"position"`
	State    string       `json:"state"`
}
