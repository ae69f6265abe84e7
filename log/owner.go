package log

import (
	"strings"

	"github.com/logd/logd/api"
)

// Owner is the stored name of a consumer that has tables. It is a projection's bare name, as in
// format 1, or else "type/name".
type Owner string

// OwnerOf returns the stored name of a consumer.
func OwnerOf(key api.ConsumerKey) Owner {
	if key.Type == api.Projection {
		return Owner(key.Name)
	}
	return Owner(key.String())
}

// Key returns the consumer that o names.
func (o Owner) Key() api.ConsumerKey {
	if kind, name, ok := strings.Cut(string(o), "/"); ok {
		return api.ConsumerKey{Type: api.ConsumerType(kind), Name: name}
	}
	return api.ConsumerKey{Type: api.Projection, Name: string(o)}
}
