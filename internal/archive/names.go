// Package archive ships a cluster's committed entries to a bucket, and reads them back.
//
// To read an archive, choose one of its [Histories], [List] it, and take one of the listing's
// [Listing.Ranges]. Unpack one of its bases, and apply [ReadEntries] of each later log object.
// DESIGN.md has the layout.
package archive

import (
	"fmt"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
)

// The folders of a history, and the forms of the names in them.
const (
	baseFolder    = "/base/"
	logFolder     = "/log/"
	erasureFolder = "/erasure/"

	linkForm    = "%020d-%016x"
	baseForm    = linkForm + "-%020d-%020d"
	logForm     = linkForm + "-" + baseForm
	erasureForm = "%020d-" + linkForm
	suffix      = ".v1"
)

// Link is an entry's index, with the running checksum of the entries through it.
type Link struct{ Index, Sum uint64 }

// Object is an object with what its name says.
type Object struct {
	bucket.Object
	// After precedes a log object's first entry. For erasures, only its index is set.
	After Link
	// Link is the last entry that the object covers. For erasures, its sum is that of the contents.
	Link
	// Position is the last position after that entry, and Time the cluster's time, in Unix
	// milliseconds. Under load a base's may be higher than the truth, and a log object's lower.
	Position api.Position
	Time     int64
}

// Point returns where the object ends.
func (o Object) Point() command.ArchivePoint {
	return command.ArchivePoint{Index: o.Index, Position: o.Position, Time: o.Time}
}

// key returns the key that the object has in a folder of a history.
func (o Object) key(history, folder string) string {
	name := fmt.Sprintf(baseForm, o.Index, o.Sum, uint64(o.Position), max(o.Time, 0))
	switch folder {
	case logFolder:
		name = fmt.Sprintf(linkForm+"-", o.After.Index, o.After.Sum) + name
	case erasureFolder:
		name = fmt.Sprintf(erasureForm, o.After.Index, o.Index, o.Sum)
	}
	return history + folder + name + suffix
}

// parseObject reads an object's name. It reports false for a file that logd did not write.
func parseObject(history, folder string, listed bucket.Object) (o Object, ours bool, _ error) {
	name, version, _ := strings.Cut(strings.TrimPrefix(listed.Key, history+folder), ".")
	if number, ok := strings.CutPrefix(version, "v"); ok && number != "" && strings.Trim(number, "0123456789") == "" && "."+version != suffix {
		return o, false, fmt.Errorf("%s has format %s, which this logd does not know; run a newer one", listed.Key, number)
	}
	var err error
	switch o.Object = listed; folder {
	case baseFolder:
		_, err = fmt.Sscanf(name, baseForm, &o.Index, &o.Sum, &o.Position, &o.Time)
	case logFolder:
		_, err = fmt.Sscanf(name, logForm, &o.After.Index, &o.After.Sum, &o.Index, &o.Sum, &o.Position, &o.Time)
	case erasureFolder:
		_, err = fmt.Sscanf(name, erasureForm, &o.After.Index, &o.Index, &o.Sum)
	}
	return o, err == nil && o.After.Index < o.Index && o.key(history, folder) == listed.Key, nil
}
