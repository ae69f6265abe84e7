package openapi

import (
	"testing"

	"github.com/logd/logd/internal/protocol/httpwire"
)

func TestEveryCodeHasAMeaning(t *testing.T) {
	for _, code := range httpwire.Codes() {
		if meanings[code] == "" {
			t.Errorf("%s has no meaning", code)
		}
	}
}
