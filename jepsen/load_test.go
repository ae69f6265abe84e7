package main

import (
	"testing"
	"time"
)

func TestTheLoadCountsOnlyWhatEndedUnderFaults(t *testing.T) {
	part := tally{Operations: map[outcome]int{ok: 7, unknown: 2}}
	v := checkHistory(plan{}, history{
		spanning(tallyKind, 1, 1, part), spanning(underFaultsKind, 2, 4, nil), spanning("log.read", 2, 3, nil),
		spanning(tallyKind, 3, 3, part), spanning(tallyKind, 5, 5, part),
	}, "")
	if v.Load != (load{Time: 2 * time.Second, Operations: 10, OK: 8}) || v.Operations[ok] != 22 {
		t.Errorf("the verdict is %+v", v)
	}
}
