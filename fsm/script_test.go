package fsm_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// TestScripts runs the scripts in testdata, each named after what it shows.
// Regenerate their output with -rewrite, and read the diff.
//
// A block is "run" and then one step on each line: a verb, a subject (a topic, or
// a consumer as type/name), and fields spelled as in JSON, with a.b for nesting.
// Leases and receipts are named by who got them: "A/0" is the lease that instance
// A last saw on partition 0, and "#3" the last receipt for position 3.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Parallel()
		s := &script{leader: newLeader(t, 5), leases: map[string][]api.Lease{}, saved: map[string]string{}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			for line := range strings.Lines(d.Input) {
				if text := s.step(strings.Fields(line)); text != "" {
					out.WriteString(strings.TrimRight(text, "\n") + "\n")
				}
			}
			return out.String()
		})
		replay(t, s.leader, 1, s.forks)
	})
}

type script struct {
	// rowRevision is the revision of the last row that align presented with its lease's
	// revision.
	rowRevision string
	*leader
	leases map[string][]api.Lease // by instance
	saved  map[string]string      // cursors and receipts
	forks  map[int]string         // histories, by the index that they began after
}

// step is one line of a script.
type step struct {
	*script
	subject string
	words   []string
	fields  map[string]string
}

var (
	listFields = []string{"topics", "types", "tables", "tags", "tag", "receipts", "positions"}
	verbs      = map[string]func(*step) (string, error){
		"topic": quiet(fsm.PutTopic), "delete-topic": quiet(fsm.DeleteTopic), "describe": (*step).describe,
		"append": (*step).append, "read": (*step).readPage, "state": (*step).state, "seek": (*step).seek, "compact": (*step).compactAll,
		"declare": quiet(fsm.Declare), "delete-consumer": quiet(fsm.DeleteConsumer), "report": (*step).showReport, "applied": (*step).applied,
		"pause": quiet(fsm.Pause), "resume": quiet(fsm.Resume), "resume-past-poison": quiet(fsm.ResumePastPoison),
		"resume-past-gap": quiet(fsm.ResumePastGap), "reset": (*step).reset, "rebuild": quiet(fsm.Rebuild), "skipped": (*step).skipped,
		"poll": (*step).showPoll, "commit": (*step).commitPage, "heartbeat": (*step).heartbeat, "release": quiet(fsm.Release),
		"leave": quiet(fsm.Leave), "fail": quiet(fsm.Fail), "align": (*step).align, "cleared": (*step).cleared,
		"receive": (*step).showReceive, "ack": quiet(fsm.Ack), "nack": quiet(fsm.Nack), "extend": quiet(fsm.Extend),
		"dead-letters": (*step).deadLetters, "redrive": quiet(fsm.Redrive), "purge": quiet(fsm.PurgeDeadLetters),
		"erase": (*step).erase, "erase-step": (*step).eraseStep,
		"pass": clock((*leader).pass), "jump": clock((*leader).jump), "restart": (*step).restartNode, "restore": (*step).restore,
	}
)

func (s *script) step(words []string) string {
	st := &step{script: s, fields: map[string]string{}}
	for i, word := range words[1:] {
		if name, value, ok := strings.Cut(word, "="); ok {
			st.fields[name] = value
		} else if i == 0 {
			st.subject = word
		} else {
			st.words = append(st.words, word)
		}
	}
	out, err := verbs[words[0]](st)
	if err != nil {
		return describeError(err)
	}
	return out
}

func (s *step) take(name string) string {
	defer delete(s.fields, name)
	return s.fields[name]
}

func (s *step) key() api.ConsumerKey {
	kind, name, _ := strings.Cut(s.subject, "/")
	return api.ConsumerKey{Type: api.ConsumerType(kind), Name: name}
}

func (s *step) lease(name string) api.Lease {
	instance, partition, _ := strings.Cut(name, "/")
	for _, l := range s.leases[instance] {
		if strconv.Itoa(l.Partition) == partition || fmt.Sprintf("%s:%d", l.Topic, l.Partition) == partition {
			return l
		}
	}
	s.t.Fatalf("no lease %s", name)
	return api.Lease{}
}

func (s *step) value(field, text string) any {
	switch {
	case field == "lease":
		return s.lease(text).Token
	case strings.HasPrefix(text, "#"):
		return s.saved[text]
	case json.Valid([]byte(text)) && field != "error":
		return json.RawMessage(text)
	}
	return text
}

// request decodes the step's fields.
func request[In any](s *step, subject bool) (in In) {
	root := map[string]any{}
	if key := s.key(); subject && key.Name != "" {
		root["type"], root["name"] = key.Type, key.Name
	} else if subject {
		root["topic"] = s.subject
	}
	for name, text := range s.fields {
		var values []any
		for item := range strings.SplitSeq(text, ",") {
			switch name {
			case "leases":
				values = append(values, s.lease(item).Token)
			case "held":
				values = append(values, command.HeldLease{Lease: s.lease(item).Token, After: s.lease(item).To})
			default:
				values = append(values, s.value(name, item))
			}
		}
		var value any = values
		list := slices.Contains(listFields, name) || name == "leases" || name == "held" || !subject && (name == "partition" || name == "type")
		if !list {
			value = values[0]
		}
		object := root
		if outer, inner, ok := strings.Cut(name, "."); ok {
			if object, ok = root[outer].(map[string]any); !ok {
				object = map[string]any{}
			}
			root[outer], name = object, inner
		}
		object[name] = value
	}
	data, err := json.Marshal(root)
	testkit.Check(s.t, cmp.Or(err, httpwire.Unmarshal(data, &in)))
	return in
}

// quiet is a verb that shows only refusals.
func quiet[In, Out any](c fsm.Command[In, Out]) func(*step) (string, error) {
	return func(s *step) (string, error) {
		_, err := run(s.leader, c, request[In](s, true))
		return "", err
	}
}

func clock(move func(*leader, time.Duration)) func(*step) (string, error) {
	return func(s *step) (string, error) {
		d, err := time.ParseDuration(s.subject)
		move(s.leader, d)
		return "", err
	}
}

func (s *step) restartNode() (string, error) {
	s.restart()
	return "", nil
}

func (s *step) restore() (string, error) {
	s.fork(s.subject)
	s.forks = map[int]string{s.index(): s.subject}
	return "", nil
}

func (r *replica) fork(history string) {
	// At this time, positions go on from 1,000.
	testkit.Check(r.t, fsm.Fork(r.db, history, time.Date(2026, 1, 1, 0, 0, 0, 500_000, time.UTC)))
	r.restart()
}

// drafts reads records spelled [topic/]key[:type][+tag...][@seconds][!]. A key of
// "-" is none, "@" gives an event time, and "!" makes a tombstone. A number for a
// key is none too, and names the partition.
func (s *step) drafts(topic string) (drafts []api.Draft) {
	for _, word := range s.words {
		d := api.Draft{Topic: topic}
		if named, rest, ok := strings.Cut(word, "/"); ok {
			d.Topic, word = named, rest
		}
		word, d.Tombstone = strings.CutSuffix(word, "!")
		if rest, at, ok := strings.Cut(word, "@"); ok {
			since, err := time.ParseDuration(at + "s")
			testkit.Check(s.t, err)
			word, d.EventTime = rest, time.Unix(0, 0).Add(since)
		}
		parts := strings.Split(word, "+")
		d.Key, d.Type, _ = strings.Cut(parts[0], ":")
		if p, err := strconv.Atoi(d.Key); err == nil {
			d.Key, d.Partition = "", &p
		}
		if d.Key, d.Tags = strings.TrimPrefix(d.Key, "-"), parts[1:]; !d.Tombstone {
			d.Value = []byte("0123456789")
		}
		drafts = append(drafts, d)
	}
	return drafts
}

func (s *step) send(c api.Commit, topic string) (string, error) {
	c.Records, c.IdempotencyKey = s.drafts(topic), s.take("id")
	for receipt := range strings.FieldsFuncSeq(s.take("acks"), func(r rune) bool { return r == ',' }) {
		c.Acks = append(c.Acks, s.saved[receipt])
	}
	if len(s.fields) > 0 {
		s.fields["topic"] = cmp.Or(s.fields["topic"], topic)
		c.Conditions = []api.Condition{request[api.Condition](s, false)}
	}
	done, err := s.commit(c)
	switch {
	case err != nil:
		return "", err
	case done.Replayed:
		return fmt.Sprintf("replayed %d-%d", done.First, done.Last), nil
	case done.First == 0:
		return "committed", nil
	}
	return fmt.Sprintf("at %d-%d", done.First, done.Last), nil
}

func (s *step) append() (string, error) { return s.send(api.Commit{}, s.subject) }

// commitPage commits an instance's last page, or the named leases, through "to".
func (s *step) commitPage() (string, error) {
	leases := slices.Clone(s.leases[s.subject])
	if strings.Contains(s.subject, "/") {
		for name := range strings.SplitSeq(s.subject, ",") {
			leases = append(leases, s.lease(name))
		}
	}
	if to, err := strconv.Atoi(s.take("to")); err == nil {
		for i := range leases {
			leases[i].To = max(leases[i].From, min(leases[i].To, api.Position(to)))
		}
	}
	return s.send(api.Commit{Checkpoints: leases}, "")
}

func showRecords(list *encoded.Records) string {
	var words []string
	for _, r := range list.Decode() {
		word := strings.TrimSuffix(fmt.Sprintf("%d:%s", r.Position, r.Key), ":")
		if r.Tombstone {
			word += "!"
		}
		words = append(words, word)
	}
	return "[" + strings.Join(words, " ") + "]"
}

func (s *step) readPage() (string, error) {
	var names []string
	if s.subject != "*" {
		names = strings.Split(s.subject, ",")
	}
	save := s.take("save")
	res, err := s.page(names, request[reads.Selection](s, false))
	if err != nil {
		return "", err
	}
	s.saved[save] = res.Cursor
	out := fmt.Sprintf("%s next=%d", showRecords(&res.Records), res.Next)
	if !res.CaughtUp {
		out += " more"
	}
	return out, nil
}

func (s *step) state() (out string, err error) {
	req := request[wire.StateRequest](s, true)
	s.read(func(v *fsm.View) {
		t, until := v.Named(req.Topic), *cmp.Or(req.Until, &v.Head)
		if req.Lease != "" {
			t, _ = v.Consumers.TableForLease(v.Env, req.Lease, t)
		}
		if refusal := v.CheckAsOf(t, 0, until); refusal != nil {
			err = refusal
			return
		}
		var list encoded.Records
		for r := range v.State(t, req.Prefix, req.AfterKey, until) {
			list.Append(r)
		}
		out = showRecords(&list)
	})
	return out, err
}

func (s *step) seek() (out string, err error) {
	req := request[wire.SeekRequest](s, true)
	s.read(func(v *fsm.View) { out = fmt.Sprint(v.Seek(v.Named(req.Topic), req.Time, req.By)) })
	return out, nil
}

func (s *step) describe() (out string, err error) {
	s.read(func(v *fsm.View) {
		t := v.Describe(v.Named(s.subject))
		out = fmt.Sprintf("records=%d bytes=%d oldest=%d mark=%d", t.Records, t.Bytes, t.Oldest, t.HighWaterMark)
		if t.Keys != nil {
			out += fmt.Sprintf(" keys=%d", *t.Keys)
		}
		for _, c := range v.Consumers.Slowest(v.Env, v.Named(s.subject)) {
			out += fmt.Sprintf(" %s:lag=%d", c.ConsumerKey, c.Lag)
		}
	})
	return out, nil
}

func (s *step) compactAll() (string, error) {
	for s.compact(s.subject, slices.Contains(s.words, "now"), 1) {
	}
	return "", nil
}

func showLeases(a reads.Assignment) string {
	out := string(a.State)
	for _, l := range a.Leases {
		out += fmt.Sprintf(" %s:%d(%d,%d]", l.Topic, l.Partition, l.From, l.To)
		if l.Revoking {
			out += "revoking"
		}
		if l.Attempts > 0 {
			out += fmt.Sprintf("failed=%dx%d", l.Failed, l.Attempts)
		}
		if l.DeliveredThrough > l.From {
			out += fmt.Sprintf("replays=%d", l.DeliveredThrough)
		}
	}
	if a.Clear {
		out += " clear"
	}
	if a.Switch {
		out += " switch"
	}
	return out
}

func (s *step) showPoll() (string, error) {
	s.fields["instance"] = s.words[0]
	as := cmp.Or(s.take("save"), s.words[0])
	reply, err := s.poll(request[command.Poll](s, true))
	if err != nil {
		return "", err
	}
	s.leases[as] = reply.Leases
	out := s.words[0] + ": " + showLeases(reply.Assignment) + " " + showRecords(&reply.Records)
	if reply.Suspect {
		out += " suspect"
	}
	return out, nil
}

func (s *step) heartbeat() (out string, err error) {
	s.fields["instance"] = s.words[0]
	if _, err = quiet(fsm.Heartbeat)(s); err == nil {
		s.consumer(s.key(), func(v *fsm.View, c *consumers.Consumer) {
			out = s.words[0] + ": " + showLeases(c.Assignment(v.Env, c.InstanceNamed(s.words[0])))
		})
	}
	return out, err
}

// align presents a row with the lease's revision. With "revision=old", it uses rowRevision
// instead.
func (s *step) align() (string, error) {
	switch s.fields["revision"] {
	case "":
		s.fields["revision"] = strconv.FormatUint(s.lease(s.fields["lease"]).Revision, 10)
		s.rowRevision = s.fields["revision"]
	case "old":
		s.fields["revision"] = s.rowRevision
	}
	row, err := run(s.leader, fsm.Align, request[command.Align](s, true))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("row: history=%s position=%d", row.History, row.Position), nil
}

func (s *step) cleared() (string, error) {
	s.fields["generation"] = strconv.FormatUint(s.report(s.key()).Generation, 10)
	return quiet(fsm.Cleared)(s)
}

func (s *step) applied() (out string, err error) {
	position, err := strconv.Atoi(s.words[0])
	s.consumer(s.key(), func(v *fsm.View, c *consumers.Consumer) {
		out = fmt.Sprintf("applied %d: %v", position, v.Consumers.VisibleVersion(c).Applied(v.Env, api.Position(position)))
	})
	return out, err
}

func (s *step) reset() (string, error) {
	preview, err := run(s.leader, fsm.Reset, request[command.Reset](s, true))
	if err != nil || preview.Report == nil {
		return "", err
	}
	return "would be " + showReport(*preview.Report), nil
}

func (s *step) showReport() (string, error) { return showReport(s.report(s.key())), nil }

func showReport(r api.Report) string {
	out := string(r.State)
	if h := r.Halt; h != nil {
		out += fmt.Sprintf(" %s at %s:%d position %d: %s", h.Reason, h.Topic, h.Partition, h.Position, h.Error)
	}
	if r.Undelivered != (api.Undelivered{}) || len(r.MissingHistory) > 0 {
		u := strings.Replace(fmt.Sprintf("%+v", r.Undelivered), " Reset:0", "", 1)
		out += fmt.Sprintf("\n  undelivered=%s missing=%v", u, r.MissingHistory)
	}
	if r.LastError != "" {
		out += "\n  last_error: " + r.LastError
	}
	if r.ReadModels != nil {
		out += fmt.Sprintf("\n  read_models=%d", *r.ReadModels)
	}
	if r.Queue != nil {
		out += strings.Replace(fmt.Sprintf("\n  %+v", *r.Queue), " Stalled:}", "}", 1)
	}
	for _, t := range r.Topics {
		if t.Lag == nil {
			out += fmt.Sprintf("\n  %s lag unknown", t.Topic)
		}
		for _, p := range t.Partitions {
			out += strings.TrimRight(fmt.Sprintf("\n  %s:%d checkpoint=%d lag=%d pending=%d behind=%v %s %s",
				t.Topic, p.Partition, p.Checkpoint, *p.Lag, *p.Pending, *p.Behind, p.State, p.Instance), " ")
		}
	}
	return out
}

func (s *step) skipped() (out string, err error) {
	s.consumer(s.key(), func(v *fsm.View, c *consumers.Consumer) {
		for _, r := range c.Skipped(v.Env, 0, 100).Skipped {
			out += fmt.Sprintf("skipped %d after %d attempts: %s\n", r.Position, r.Attempts, r.Error)
		}
	})
	return cmp.Or(out, "none skipped"), nil
}

func (s *step) showReceive() (string, error) {
	prefix := cmp.Or(s.take("save"), "#")
	deliveries, err := s.receive(request[command.Receive](s, true))
	out := "received"
	for _, d := range deliveries {
		r := d.Record.Decode()
		s.saved[fmt.Sprint(prefix, r.Position)] = d.Receipt
		out += fmt.Sprintf(" %d:%s(%d)", r.Position, r.Key, d.Attempt)
	}
	return out, err
}

func (s *step) deadLetters() (out string, err error) {
	s.consumer(s.key(), func(v *fsm.View, c *consumers.Consumer) {
		for _, d := range queue.DeadLetters(v.Env, c, 0, 100).DeadLetters {
			out += fmt.Sprintf("dead %d:%s after %d attempts: %s\n", d.Record.Position, d.Record.Decode().Key, d.Attempts, d.Error)
		}
	})
	return cmp.Or(out, "no dead letters"), nil
}
