package input

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
)

// wholeRecord reads a record in the JSON of the HTTP API. It keeps all that its writer chose,
// including the partition, and drops the topic and what the log assigned.
func wholeRecord(text []byte, line int) (Record, error) {
	var d api.Draft
	if err := (*jsonform.Draft)(&d).ReadCopy(jsonform.NewReader(text)); err != nil {
		return Record{}, badRecord(line, "%v", err)
	}
	d.Topic = "any"
	if err := encoded.CheckCommit(&api.Commit{Records: []api.Draft{d}}); err != nil {
		return Record{}, badRecord(line, "%v", err)
	}
	d.Topic = ""
	return Record{Draft: d, Line: line}, nil
}
