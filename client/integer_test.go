package client

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

func checkIntegerRow[T comparable](t *testing.T, text string) {
	var want T
	wantErr := json.Unmarshal([]byte(text), &want)
	if got, err := decodeRow[T]([]byte(text), false); got != want || (err == nil) != (wantErr == nil) {
		t.Errorf("%q as %T: got %v and %v, want %v and %v", text, want, got, err, want, wantErr)
	}
	if got := testkit.Must(encodeRow(want)); string(got) != string(testkit.Must(json.Marshal(want))) {
		t.Errorf("%v is encoded as %s", want, got)
	}
}

func TestIntegerRowsMatchEncodingJSON(t *testing.T) {
	for _, text := range []string{
		"0", "-0", "7", "-42", "9223372036854775807", "-9223372036854775808", "9223372036854775808",
		"", "-", "+1", "01", "-01", "1_0", " 1 ", "1.0", "1e2", "null", `"1"`,
	} {
		checkIntegerRow[int](t, text)
		checkIntegerRow[int64](t, text)
		checkIntegerRow[time.Month](t, text)
	}
}
