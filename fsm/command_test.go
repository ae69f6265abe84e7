package fsm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestAResultMayHaveFieldsOfALaterVersion(t *testing.T) {
	if put, err := PutTopic.Decode([]byte("\x00" + `{"later":[1],"created":true}`)); err != nil || !put.Created {
		t.Errorf("got %+v, %v", put, err)
	}
}

type argument struct {
	number byte
	fields string
}

func argumentOf[In, Out any](c Command[In, Out]) argument {
	return argument{c.number, fieldNames(reflect.TypeFor[In]())}
}

// fieldNames lists the JSON names in t, with those of each nested struct in braces.
func fieldNames(t reflect.Type) string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return ""
	}
	var names []string
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && !f.Anonymous {
			name = f.Name
		}
		switch inner := fieldNames(f.Type); {
		case !f.IsExported() || f.Tag.Get("since") != "":
		case name == "":
			names = append(names, inner)
		case inner == "":
			names = append(names, name)
		default:
			names = append(names, fmt.Sprintf("%s{%s}", name, inner))
		}
	}
	return strings.Join(names, " ")
}

// Most arguments are requests of the HTTP API, where a new field is harmless. In the
// Raft log it would stop every member that is not upgraded yet.
func TestNoCommandGainsOrLosesAField(t *testing.T) {
	var listed []byte
	for _, c := range []struct {
		got  argument
		want string
	}{
		{argumentOf(Commit), "Data FullDisk"},
		{argumentOf(PutTopic), "topic partitions kind retention{max_age max_bytes until_consumed} tombstone_retention"},
		{argumentOf(DeleteTopic), "topic"},
		{argumentOf(Tick), ""},
		{argumentOf(Compact), "topic force scale"},
		{argumentOf(Declare), "type name topics types tables distribution start{Kind Position Time By} version reset_hook lease_ttl handover_timeout max_poll_interval max_attempts backoff{initial max} on_poison on_gap ack_timeout max_in_flight max_dead_letters ordered_by_key force"},
		{argumentOf(DeleteConsumer), "type name"},
		{argumentOf(Pause), "type name"},
		{argumentOf(Resume), "type name"},
		{argumentOf(ResumePastPoison), "type name position"},
		{argumentOf(ResumePastGap), "type name"},
		{argumentOf(Reset), "type name to{Kind Position Time By} topic partition dry_run force"},
		{argumentOf(Rebuild), "type name version force"},
		{argumentOf(Poll), "type name instance host version lease_ttl held{lease after busy} sequence limit min_bytes max_bytes wait renews"},
		{argumentOf(Heartbeat), "type name instance leases{lease topic partition epoch from to revoking revision delivered_through failed attempts} stamp wait"},
		{argumentOf(Release), "type name instance leases{lease topic partition epoch from to revoking revision delivered_through failed attempts}"},
		{argumentOf(Leave), "type name instance sequence"},
		{argumentOf(Fail), "type name lease position attempt error transient delay"},
		{argumentOf(Align), "type name lease history revision position"},
		{argumentOf(Cleared), "type name instance generation error"},
		{argumentOf(Receive), "type name instance version limit wait ahead isolate"},
		{argumentOf(Ack), "type name receipts"},
		{argumentOf(Nack), "type name receipts delay error transient unstarted"},
		{argumentOf(Extend), "type name receipts timeout"},
		{argumentOf(PurgeDeadLetters), "type name positions"},
		{argumentOf(Redrive), "type name positions"},
		{argumentOf(Pin), ""},
		{argumentOf(RaiseFeatures), ""},
		{argumentOf(CreateToken), "name read append consume admin monitor hash"},
		{argumentOf(RevokeToken), "name"},
	} {
		if listed = append(listed, c.got.number); c.got.fields != c.want {
			t.Errorf("command %d has the fields %q, and had %q; tag a new field with since, or add a command", c.got.number, c.got.fields, c.want)
		}
	}
	for number, handler := range handlers[:Upgrade.number] { // The later ones are not released.
		if handler != nil && !slices.Contains(listed, byte(number)) {
			t.Errorf("command %d is missing from this test", number)
		}
	}
}

func TestAnOlderFormatIsNeverSentALaterField(t *testing.T) {
	type item struct {
		Name string `json:"name"`
		Hint int    `json:"hint,omitzero" since:"2,optional"`
	}
	type request struct {
		Items  []item `json:"items"`
		Strict bool   `json:"strict,omitzero" since:"2"`
	}
	c := Command[request, struct{}]{in: jsonCodec[request]()}

	in := &request{Items: []item{{"a", 7}}}
	if out, needs := c.For(1, in); needs > 1 || out.Items[0] != (item{Name: "a"}) || in.Items[0].Hint != 7 {
		t.Errorf("an optional field: got %+v, which needs %d, from %+v", out, needs, in)
	}
	if out, _ := c.For(2, in); out.Items[0].Hint != 7 {
		t.Errorf("under its own format: got %+v", out)
	}
	if _, needs := c.For(1, &request{Strict: true}); needs != 2 {
		t.Errorf("a field that cannot be left out needs format %d", needs)
	}
	if _, needs := c.Since(2).For(1, &request{}); needs != 2 {
		t.Errorf("a later command needs format %d", needs)
	}
}
