package httpwire

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

var awkward = []string{"a", "a/b", "#?&=+;", "%2F", "..", " ", "\x00", "Zürich", `"\`, "<&>\n", "{topic}"}

// fill gives every field of v a value that is not zero.
func fill(rng *rand.Rand, v reflect.Value) {
	switch v.Type() {
	case timeType:
		v.Set(reflect.ValueOf(time.Unix(rng.Int64N(1<<32), rng.Int64N(1e9)).UTC()))
		return
	case durationType:
		v.SetInt((1 + rng.Int64N(1000)) * int64([]time.Duration{1, time.Second, time.Minute, 24 * time.Hour}[rng.IntN(4)]))
		return
	case reflect.TypeFor[api.Start]():
		starts := []api.Start{api.Earliest(), api.Latest(), api.After(0), api.From(7), {Kind: api.StartSince, Time: time.Unix(5, 0).UTC(), By: api.ByEventTime}}
		v.Set(reflect.ValueOf(starts[rng.IntN(len(starts))]))
		return
	case reflect.TypeFor[encoded.Outcome](): // It is one or the other.
		fill(rng, v.Field(rng.IntN(2)))
		return
	case reflect.TypeFor[api.Draft](): // Its fields exclude each other.
		v.Set(reflect.ValueOf(api.Draft{Topic: "t", Key: awkward[rng.IntN(len(awkward))], Headers: map[string]string{"h": "v"}, Value: []byte{0, 0xff}}))
		return
	case reflect.TypeFor[encoded.Record]():
		v.Set(reflect.ValueOf(encoded.Record{Position: 3, Topic: "t", Partition: 1, Time: 9, Body: encoded.Body("\x20[1, \n2]")}))
		return
	case reflect.TypeFor[encoded.Records]():
		var r encoded.Record
		fill(rng, reflect.ValueOf(&r).Elem())
		for range 1 + rng.IntN(3) {
			v.Addr().Interface().(*encoded.Records).Append(&r)
		}
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(rng, v.Elem())
	case reflect.Struct:
		for _, f := range v.Fields() {
			fill(rng, f)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(rng, v.Index(0))
		fill(rng, v.Index(1))
	case reflect.String:
		v.SetString(awkward[rng.IntN(len(awkward))])
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Uint64, reflect.Uint32:
		v.SetUint(rng.Uint64() | 1)
	default:
		v.SetInt(rng.Int64() | 1)
	}
}

func filled(rng *rand.Rand, t reflect.Type) any {
	v := reflect.New(t)
	fill(rng, v.Elem())
	return v.Interface()
}

func frameOf(out any) []byte { return bytes.Join(testkit.Must(EncodeFrame(out)), nil) }

func pathVars(template, path string) map[string]string {
	vars, segments := map[string]string{}, strings.Split(path, "/")
	for i, name := range strings.Split(template, "/") {
		vars[strings.Trim(name, "{}")] = segments[i]
	}
	return vars
}

func TestEveryMessageSurvivesARoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, op := range wire.Ops() {
		for range 20 {
			if op != wire.Commit.Op {
				in, got := filled(rng, op.In), reflect.New(op.In).Interface()
				target, body, _, err := encodeRequest(op, in)
				if err != nil {
					t.Fatal(op.Name, err)
				}
				path, query, _ := strings.Cut(target, "?")
				if err := DecodeRequest(got, op.Method, op.Path, pathVars(op.Path, path), query, body); err != nil || !reflect.DeepEqual(got, in) {
					t.Fatalf("%s %s %s: %v\n got %+v\nwant %+v", op.Name, target, body, err, got, in)
				}
			}
			out, got := filled(rng, op.Out), reflect.New(op.Out).Interface()
			if err := decodeFrame(frameOf(out), got); err != nil || !reflect.DeepEqual(got, out) {
				t.Fatalf("%s reply: %v\n got %+v\nwant %+v", op.Name, err, got, out)
			}
		}
	}
}

func TestEveryFieldOfAnErrorSurvivesARoundTrip(t *testing.T) {
	want := filled(rand.New(rand.NewPCG(1, 2)), reflect.TypeFor[api.Error]()).(*api.Error)
	for want.Code = range statuses {
		if got := parseProblem(nil, AppendProblem(nil, Status(want.Code), want)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestListsAreNeverNull(t *testing.T) {
	for _, c := range []struct {
		out  any
		want string
	}{
		{&wire.TopicList{}, `{"topics":[]}`},
		{&wire.StateReply{}, `{"records":[],"more":false,"head":0,"cursor":""}`},
		{&wire.DeadLetterList{}, `{"dead_letters":[],"more":false,"total":0,"as_of":0}`},
	} {
		if got, err := Marshal(c.out); err != nil || string(got) != c.want {
			t.Errorf("got %s, %v; want %s", got, err, c.want)
		}
	}
}

// An empty list clears a setting, where a missing one keeps it.
func TestAnEmptyListIsNotAMissingOne(t *testing.T) {
	for _, types := range [][]string{nil, {}} {
		data, _ := Marshal(api.ConsumerSettings{Types: types})
		var got api.ConsumerSettings
		if err := Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got.Types, types) {
			t.Errorf("%s gave %#v, %v", data, got.Types, err)
		}
	}
}
