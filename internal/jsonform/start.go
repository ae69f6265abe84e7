package jsonform

import (
	"math"
	"strconv"
	"time"
)

// Start has the same fields as api.Start, so that a pointer to one converts to the other.
type Start[Kind, Clock ~string, Position ~uint64] struct {
	Kind     Kind
	Position Position
	Time     time.Time
	By       Clock
}

const startForms = `"earliest", "latest", {"after": P}, {"from": P} or {"since": T}`

// Read replaces s with the next value of r.
func (s *Start[Kind, Clock, Position]) Read(r *Reader) *Error {
	*s = Start[Kind, Clock, Position]{}
	if r.Peek() != '{' {
		word, err := r.text(startForms)
		if s.Kind = Kind(word); err == nil && s.Kind != "earliest" && s.Kind != "latest" && s.Kind != "none" {
			return Errorf("%.40q is not a starting point; write %s", word, startForms)
		}
		return err
	}
	err := r.Object(func(name []byte) *Error {
		switch string(name) {
		case "by":
			return s.readClock(r)
		case "after", "from", "since":
			return s.readBound(r, Kind(name))
		}
		return Unknown("field", []string{"after", "from", "since", "by"})
	})
	switch {
	case err != nil:
		return err
	case s.Kind == "":
		return Errorf("it names no starting point; write %s", startForms)
	case s.By != "" && s.Kind != "since":
		return Errorf("it goes only with since").In("by")
	}
	return nil
}

func (s *Start[Kind, Clock, Position]) readClock(r *Reader) *Error {
	if s.By != "" {
		return Repeated()
	}
	by, err := r.String()
	if s.By = Clock(by); err == nil && by != "time" && by != "event_time" {
		return Errorf(`%.40q is not a clock; write "time" or "event_time"`, by)
	}
	return err
}

func (s *Start[Kind, Clock, Position]) readBound(r *Reader, kind Kind) (err *Error) {
	if s.Kind != "" {
		return Errorf("%s is given too; name one starting point", s.Kind)
	}
	if s.Kind = kind; kind == "since" {
		s.Time, err = r.Time()
		return err
	}
	n, err := r.Uint(math.MaxUint64)
	s.Position = Position(n)
	return err
}

// Append appends s as JSON. The zero Start is null.
func (s *Start[Kind, Clock, Position]) Append(dst []byte) []byte {
	switch s.Kind {
	case "":
		return append(dst, "null"...)
	case "after", "from":
		dst = append(AppendString(append(dst, '{'), string(s.Kind)), ':')
		return append(strconv.AppendUint(dst, uint64(s.Position), 10), '}')
	case "since":
		dst = AppendTime(append(dst, `{"since":`...), s.Time)
		if s.By != "" {
			dst = AppendString(append(dst, `,"by":`...), string(s.By))
		}
		return append(dst, '}')
	}
	return AppendString(dst, string(s.Kind))
}
