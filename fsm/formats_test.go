package fsm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
)

// commands lists every command, for tests that look at their types.
var commands = []interface{ describe() (byte, string) }{
	Commit, PutTopic, DeleteTopic, Tick, Compact,
	Declare, DeleteConsumer, Pause, Resume, ResumePastPoison, ResumePastGap, Reset, Rebuild,
	Poll, Heartbeat, Release, Leave, Fail, Align, Cleared, SetDeadlines, Renew,
	Receive, Ack, Nack, Extend, PurgeDeadLetters, Redrive,
	Pin, RaiseFeatures, CreateToken, RevokeToken, Upgrade,
	HoldForReset, KeepHold, CountedReset, NoteInstance, PassOver, Consult, EndImport, ConfirmToken, SetRootTokens,
	FireSchedules, Erase, EraseStep, PutKeySnapshot, PutSegment, FillCopies, MarkArchived, NewProducer,
	JoinKafkaGroup, AssignKafkaGroup, LeaveKafkaGroup, CommitKafkaOffsets, DeleteKafkaGroup, ExpireKafkaGroups,
}

func (c Command[In, Out]) describe() (number byte, lines string) {
	lines = fmt.Sprintf("command %d: since format %d\n", c.number, max(c.since, 1))
	in, out := any(new(In)), any(new(Out))
	if c.number == Commit.number || c.number == Receive.number {
		out = nil // These results are binary, and the replay test covers them.
	}
	lines += describeFields(fmt.Sprintf("command %d argument", c.number), reflect.TypeOf(in))
	if out != nil {
		lines += describeFields(fmt.Sprintf("command %d result", c.number), reflect.TypeOf(out))
	}
	return c.number, lines
}

// describeFields returns a line for each JSON field in t, in the order of encoding. It
// names no Go identifier that the encoding does not depend on.
func describeFields(path string, t reflect.Type) (lines string) {
	switch {
	case t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[time.Duration]():
		return fmt.Sprintf("%s %s\n", path, t)
	case t.Kind() == reflect.Pointer:
		return describeFields(path, t.Elem())
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return describeFields(path+"[]", t.Elem())
	case t.Kind() != reflect.Struct:
		return fmt.Sprintf("%s %s\n", path, t.Kind())
	}
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Anonymous {
			lines += describeFields(path, f.Type)
			continue
		}
		if name == "-" || !f.IsExported() {
			continue
		}
		if name == "" {
			name = f.Name
		}
		if since := f.Tag.Get("since"); since != "" {
			options = strings.TrimSpace(options + " since " + since)
		}
		if options != "" {
			name += "(" + options + ")"
		}
		lines += describeFields(path+"."+name, f.Type)
	}
	return lines
}

// A field that is added to a command stops every member that is not upgraded yet, and one
// that is renamed makes old entries unreadable. Some of these types are the API's own.
// After adding a field with a since tag, run this with -rewrite.
func TestNoStoredFieldChanges(t *testing.T) {
	var got string
	var numbers []byte
	for _, c := range commands {
		number, lines := c.describe()
		got, numbers = got+lines, append(numbers, number)
	}
	if !slices.Equal(numbers, Numbers()) {
		t.Fatalf("this test lists the commands %v, and there are %v", numbers, Numbers())
	}
	got += describeFields("scope", reflect.TypeFor[access.Scope]()) +
		describeFields("refusal", reflect.TypeFor[api.Error]()) +
		describeFields("globals row", reflect.TypeFor[globals]()) +
		describeFields("archived erasure", reflect.TypeFor[command.ArchivedErasure]()) +
		describeFields("token row", reflect.TypeFor[api.Token]()) +
		describeFields("skipped row", reflect.TypeFor[api.SkippedRecord]()) +
		describeFields("consumer row", reflect.TypeFor[consumers.Consumer]())
	datadriven.RunTest(t, "command/testdata/stored_fields", func(*testing.T, *datadriven.TestData) string { return got })
}
