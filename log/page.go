package log

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
)

// PageLimit bounds a page. A zero field means the default.
type PageLimit struct{ Records, Bytes int }

// Full reports whether a page with this many records and bytes has no room for rec. An empty
// page has room for any record.
func (s PageLimit) Full(records, bytes int, rec *encoded.Record) bool {
	return records >= cmp.Or(s.Records, validate.DefaultPageRecords) ||
		records > 0 && bytes+rec.Size() > cmp.Or(s.Bytes, api.MaxPageBytes)
}

// Page is a copy of some records.
type Page struct {
	Records encoded.Records
	Bytes   int
	// Complete says that the ranges hold no more records. Otherwise Last is the last position
	// scanned.
	Complete bool
	Last     api.Position
}

func (p *Page) full(r *Reader, size PageLimit, rec *encoded.Record) bool {
	return size.Full(p.Records.Len(), p.Bytes, rec) || rec.IsStub() && p.Records.Len() > 0 && r.needsManySegments()
}

// Add copies rec, which r has read, into the page, unless the page is full.
func (p *Page) Add(r *Reader, size PageLimit, rec *encoded.Record) bool {
	if p.full(r, size, rec) {
		return false
	}
	if rec.IsStub() {
		whole := r.Whole(rec)
		p.Records.Append(&whole)
	} else {
		p.Records.Append(rec)
	}
	if p.Bytes += rec.Size(); p.Records.Len() == sampleRecords {
		// Growing the buffer by appends would copy a long page about five times.
		left := cmp.Or(size.Records, validate.DefaultPageRecords) - sampleRecords
		each := len(p.Records.Bytes())/sampleRecords + 1
		p.Records.Reserve(max(min(left*(each+each/16), cmp.Or(size.Bytes, api.MaxPageBytes)-p.Bytes, maxPresizedBytes), 0))
	}
	return true
}

// A page that reaches sampleRecords is likely to fill up with similar records, so its buffer is
// grown once to the expected size. maxPresizedBytes bounds the waste if it does not.
const (
	sampleRecords    = 256
	maxPresizedBytes = 4 << 20
)

// Page reads ranges until the page is full or its budget is spent. If visit is not nil, it is
// called for each record that [Reader.Scan] yields within the page, and can omit it.
func (r *Reader) Page(ranges []Range, reverse bool, size PageLimit, visit func(*encoded.Record) (omit bool)) Page {
	p := r.PartOfReply(ranges, reverse, size, visit)
	r.CheckFetched()
	return p
}

// PartOfReply is [Reader.Page] for a reply that has several pages. It goes on if a cold record is not
// at hand, so that one attempt finds all that the reply lacks.
func (r *Reader) PartOfReply(ranges []Range, reverse bool, size PageLimit, visit func(*encoded.Record) (omit bool)) Page {
	p := r.fillPage(ranges, reverse, size, visit)
	if !p.Complete && !reverse {
		r.planAhead(&p, ranges)
	}
	return p
}

func (r *Reader) fillPage(ranges []Range, reverse bool, size PageLimit, visit func(*encoded.Record) (omit bool)) Page {
	var p Page
	budget := NewBudget()
	for rec, matched := range r.Scan(reverse, ranges...) {
		if matched && p.full(r, size, rec) {
			return p
		}
		if omit := visit != nil && visit(rec); matched && !omit {
			p.Add(r, size, rec)
		}
		if p.Last = rec.Position; !budget.Spend(rec) {
			return p
		}
	}
	p.Complete = true
	return p
}

// HistoryMissing returns the error for a reader that needs removed records.
func (r *Reader) HistoryMissing(t *Topic, format string, args ...any) *api.Error {
	err := api.ErrHistoryMissing.Errorf(format, args...)
	if err.Topic, err.Oldest = t.Name, r.Oldest(t); err.Oldest == 0 {
		err.Oldest = r.Head + 1
	}
	return err
}
