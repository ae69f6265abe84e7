package httpwire

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

var pathValues = map[string]string{"topic": "t", "type": "group", "name": "g", "position": "1", "profile": "heap", "import": "i"}

func decodeBody(op *wire.Op, body string) (any, error) {
	in := reflect.New(op.In).Interface()
	return in, DecodeRequest(in, op.Method, op.Path, pathValues, "", []byte(body))
}

func TestABadBodyIsRefusedWithItsPathAndCause(t *testing.T) {
	for _, c := range []struct {
		op           *wire.Op
		body, detail string
	}{
		{wire.Poll.Op, `null`, "body: expected an object, not null"},
		{wire.Poll.Op, `{"instance":"a" "host":"b"}`, "body: malformed JSON on line 1"},
		{wire.Poll.Op, `{"instance":`, "instance: the JSON ends too soon"},
		{wire.Poll.Op, `{"name":null}`, "name: unknown field; the known ones are instance, host,"},
		{wire.Poll.Op, `{"0":1}`, "0: unknown field"},
		{wire.Poll.Op, `{"host":null,"host":"a"}`, "host: it is given more than once"},
		{wire.Poll.Op, `{"held":{}}`, "held: expected a list, not an object"},
		{wire.Poll.Op, `{"held":[{},null]}`, "held[1]: expected an object, not null"},
		{wire.Poll.Op, `{"held":[{},{"busy":1}]}`, "held[1].busy: expected true or false, not a number"},
		{wire.Poll.Op, `{"lease_ttl":"0s"}`, "lease_ttl: it must be above 0"},
		{wire.Heartbeat.Op, `{"leases":["a",{"lease":"b","too":1}]}`, "leases[1].too: unknown field"},
		{wire.Heartbeat.Op, `{"leases":[{"to":1,"to":2}]}`, "leases[0].to: it is given more than once"},
		{wire.Heartbeat.Op, `{"leases":[7]}`, "leases[0]: expected an object, not a number"},
		{wire.Ack.Op, `{"receipts":["a",null]}`, "receipts[1]: expected a string, not null"},
		{wire.Release.Op, `{"leases": [ ]}`, "leases: it is empty"},
		{wire.Reset.Op, `{"partition":null}`, "partition: it is empty"},
		{wire.Reset.Op, `{"topic":""}`, "topic: it is empty"},
		{wire.Reset.Op, `{"to":{"after":1,"after":2}}`, "to.after: "},
		{wire.Declare.Op, `{"handlers":{"types":[1]}}`, "handlers.types[0]: expected a string"},
		{wire.ImportRecords.Op, `{"records":[{"value":1},{"value":1,"headers":{"a":1}}]}`, "records[1].headers.a: expected a string"},
		{wire.ImportRecords.Op, `{"records":[{"value":1}],"rows":1,"rows":2}`, "rows: it is given more than once"},
	} {
		_, err := decodeBody(c.op, c.body)
		if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.ErrInvalid || !strings.HasPrefix(e.Detail, c.detail) {
			t.Errorf("%s: got %v, want %q", c.body, err, c.detail)
		}
	}
}

func TestZerosAndNullsThatMeanSomethingAreAccepted(t *testing.T) {
	reset := testkit.Must(decodeBody(wire.Reset.Op, `{"to":"latest","partition":0,"force":null}`)).(*wire.ResetRequest)
	if reset.Partition == nil || *reset.Partition != 0 || reset.Name != "g" {
		t.Errorf("got %+v", reset)
	}
	declare := testkit.Must(decodeBody(wire.Declare.Op, `{"version":null,"backoff":null,"start":null,"handlers":{"types":[]}}`)).(*wire.DeclareRequest)
	if declare.Version != 0 || declare.Handlers.Types == nil {
		t.Errorf("got %+v", declare)
	}
}

func TestARecordsValueMayRepeatAName(t *testing.T) {
	const value = `{"a":1, "a":2}`
	in := testkit.Must(decodeBody(wire.ImportRecords.Op, `{"records":[{"value":`+value+`}],"rows":1}`)).(*wire.ImportRecordsRequest)
	if string(in.Records[0].Value) != value || in.Rows != 1 {
		t.Errorf("got %+v", in)
	}
}

func TestAListIsRefusedAtItsLimit(t *testing.T) {
	keys := func(n int) string { return `{"keys":[` + strings.Repeat(`"k",`, n-1) + `"k"]}` }
	testkit.Must(decodeBody(wire.Lookup.Op, keys(api.MaxPageRecords)))
	_, err := decodeBody(wire.Lookup.Op, keys(api.MaxPageRecords+1))
	testkit.WantCode(t, err, api.ErrTooLarge)
	testkit.WantText(t, err, "keys: ")
}
