package kafkagroups

import (
	"testing"

	"github.com/logd/logd/internal/protocol/validate"
)

// Any text gives a valid name that no other ID has, and a member ID for one generation.
func FuzzNames(f *testing.F) {
	f.Add("billing", int32(0))
	f.Add("_a b\xff-g1", int32(11))
	f.Fuzz(func(t *testing.T, text string, generation int32) {
		name := Named(text).Name
		if validate.Name("", name) != nil || name != text && Named(name).Name == name {
			t.Errorf("got the name %q", name)
		}
		if id := NewMemberID(text, generation); isBadLabel(id) || !IssuedAt(id, generation) || IssuedAt(id, generation+1) {
			t.Errorf("got the member ID %q", id)
		}
	})
}
