package main

import (
	"fmt"
	"time"
)

// load is how many operations ended in some time, and how many of them were ok.
type load struct {
	Time       time.Duration `json:"time"`
	Operations int           `json:"operations"`
	OK         int           `json:"ok"`
}

func (l *load) add(n map[outcome]int) {
	l.Operations, l.OK = l.Operations+n[ok]+n[failed]+n[unknown], l.OK+n[ok]
}

func (l load) plus(other load) load {
	return load{l.Time + other.Time, l.Operations + other.Operations, l.OK + other.OK}
}

func (l load) String() string {
	seconds := max(l.Time, time.Millisecond).Seconds()
	return fmt.Sprintf("%.0f operations a second (%.0f ok) in %v under faults", float64(l.Operations)/seconds, float64(l.OK)/seconds, l.Time.Round(time.Second))
}
