package importer

const (
	MaxBatchRecords = maxBatchRecords
	HeadRecords     = headRecords
)

var ErrSkipsUnstored = errSkipsUnstored

type (
	Summary      = summary
	UnsureCommit = unsureCommit
)

// Backdate makes the commit look older.
func (u *unsureCommit) Backdate(seconds int64) { u.sent -= seconds }
