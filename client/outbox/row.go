package outbox

import (
	"strings"
	"unicode/utf8"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/validate"
)

// row is a row of the outbox's table.
type row struct {
	id, nonce  int64
	topic, key string
	record     []byte
	// retried is set if the row has been refused before.
	retried bool
	// draft is set by decode, and refusal if the row cannot be appended.
	draft   api.Draft
	refusal error
}

// keyColumn returns a key itself, or its base64 if a text column cannot hold it. The
// record then has the key too.
func keyColumn(key string) string {
	if utf8.ValidString(key) && !strings.Contains(key, "\x00") {
		return key
	}
	return jsonform.EncodeKey(key)
}

func encodeRow(d api.Draft) (key, record string, err error) {
	if key, d.Topic = keyColumn(d.Key), ""; key == d.Key {
		d.Key = ""
	}
	text, err := d.MarshalJSON()
	return key, string(text), err
}

// decode sets a row's draft, or returns why it has none. Any program may have written it.
func (o *Outbox) decode(r *row) error {
	var d [1]api.Draft
	if err := d[0].UnmarshalJSON(r.record); err != nil {
		return err
	}
	switch {
	case strings.TrimSpace(string(r.record)) == "null":
		return validate.Invalid("record", "it is null, and must be an object")
	case d[0].Key == "":
		d[0].Key = r.key
	case keyColumn(d[0].Key) != r.key:
		return validate.Invalid("key", "the record has a key, so the key column must be %q", keyColumn(d[0].Key))
	}
	err := o.prepare(r.topic, d[:])
	r.draft = d[0]
	return err
}

// withoutRefused splits a batch into the rows that may be appended, and the first refused
// row of each key. It drops the later rows of those keys. Rows without a key hold up nothing.
func withoutRefused(rows []row) (ready, refused []row) {
	held := map[[2]string]bool{}
	for _, r := range rows {
		switch key := [2]string{r.topic, r.key}; {
		case held[key]:
		case r.refusal != nil:
			held[key], refused = r.key != "", append(refused, r)
		default:
			ready = append(ready, r)
		}
	}
	return ready, refused
}
