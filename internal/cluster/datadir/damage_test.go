package datadir

import (
	"errors"
	"strings"
	"testing"
)

func TestDamageIsReportedWithoutPebblesPlaceholder(t *testing.T) {
	cause := errors.Join(errors.New("checksum mismatch"), errors.New("<corruption detail carrier>"))
	if got := Damaged("store-1", cause).Error(); !strings.HasPrefix(got, "store-1: checksum mismatch. ") {
		t.Errorf("got %q", got)
	}
}
