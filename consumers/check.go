package consumers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
)

// The checks in this file do not read the state. They run before a command is proposed.

// CheckKey checks a consumer's type and name.
func CheckKey(key api.ConsumerKey) *api.Error {
	return cmp.Or(
		validate.Choice("type", cmp.Or(key.Type, "(none)"), api.Projection, api.Route, api.Group, api.Queue, api.Saga, api.Kafka),
		validate.Name("name", key.Name),
	)
}

// ParseKey parses "type/name".
func ParseKey(field, text string) (api.ConsumerKey, *api.Error) {
	kind, name, _ := strings.Cut(text, "/")
	key := api.ConsumerKey{Type: api.ConsumerType(kind), Name: name}
	if CheckKey(key) != nil {
		return key, validate.Invalid(field, "%.250q does not name a consumer; write it as projection/NAME", text)
	}
	return key, nil
}

// CheckInstance checks the name of an instance.
func CheckInstance(name string) *api.Error {
	if name == "" {
		return validate.Invalid("instance", "it is needed; give each process a name of its own")
	}
	return validate.Text("instance", name, maxLabelBytes)
}

// CheckDuration checks a timeout or a delay.
func CheckDuration(field string, d time.Duration) *api.Error {
	if d < 0 || d > MaxDuration {
		return validate.Invalid(field, "%v is not between 0 and 365 days", d)
	}
	return nil
}

func checkTTL(field string, d time.Duration) *api.Error {
	if d > 0 && d < minLeaseTTL {
		return validate.Invalid(field, "%v is below the minimum, %v", d, minLeaseTTL)
	}
	return CheckDuration(field, d)
}

// CheckPoll checks a poll's labels, lease TTL and page size.
func CheckPoll(req *command.Poll) *api.Error {
	return cmp.Or(
		RefuseKafka(req.Type, "polled"),
		CheckInstance(req.Instance), validate.Text("host", req.Host, maxLabelBytes), checkTTL("lease_ttl", req.LeaseTTL),
		validate.Text("store", req.Store, maxLabelBytes),
		validate.Count("version", req.Version, maxNumber),
		validate.Count("held", len(req.Held), validate.MaxConsumerPartitions),
		validate.Page(req.Limit, req.MinBytes, req.MaxBytes, req.Wait),
	)
}

// CheckFail checks a report of a failed record.
func CheckFail(req *command.Fail) *api.Error {
	if req.Position == 0 {
		return validate.Invalid("position", "it is needed: name the record that failed")
	}
	return cmp.Or(validate.Count("attempt", req.Attempt, maxNumber), CheckDuration("delay", req.Delay))
}

// maxNumber bounds versions and attempts, so that they fit a 32-bit int.
const maxNumber = 1<<31 - 1

// CheckReset checks a reset's destination and scope.
func CheckReset(req *command.Reset) *api.Error {
	switch {
	case req.To.Kind == "" || req.To.Kind == api.StartNone:
		return validate.Invalid("to", `give "earliest", "latest", {"after": P}, {"from": P} or {"since": T}`)
	case req.Partition != nil && req.Topic == "":
		return validate.Invalid("topic", "it is needed with partition")
	}
	return checkStart("to", req.To)
}

// CheckRebuild checks a rebuild's version and options.
func CheckRebuild(req *command.Rebuild) *api.Error {
	if req.EmitAgain && req.Version != 0 {
		return validate.Invalid("emit_again", "it excludes version; change the version first")
	}
	return validate.Count("version", req.Version, maxNumber)
}

func checkStart(field string, s api.Start) *api.Error {
	if s.Kind == api.StartSince && s.Time.Unix() < 0 {
		return validate.Invalid(field, "since needs a time from 1970 on")
	}
	return cmp.Or(
		validate.Choice(field, s.Kind, api.StartEarliest, api.StartLatest, api.StartAfter, api.StartFrom, api.StartSince, api.StartNone),
		validate.Choice("by", s.By, api.ByTime, api.ByEventTime),
	)
}

// CheckSettings checks a declaration.
func CheckSettings(kind api.ConsumerType, s *api.ConsumerSettings) *api.Error {
	if s.Topics != nil && len(s.Topics) == 0 {
		return errNoTopics()
	}
	onlyFor := func(t api.ConsumerType, field string, given bool) *api.Error {
		if given && kind != t {
			return validate.Invalid(field, "it is a setting of a %s, and this is a %s", t, kind)
		}
		return nil
	}
	if kind == api.Queue && s.Distribution == api.SingleOwner {
		return validate.Invalid("distribution", "a queue has no owners; set max_in_flight to 1 for one record at a time")
	}
	return cmp.Or(
		RefuseKafka(kind, "declared"),
		checkTopics("topics", s.Topics), checkTopics("tables", s.Tables), validate.Filter("", nil, s.Types),
		checkStart("start", s.Start),
		validate.Choice("distribution", s.Distribution, api.Partitioned, api.SingleOwner),
		validate.Choice("on_poison", s.OnPoison, api.PolicyHalt, api.PolicySkip),
		validate.Choice("on_gap", s.OnGap, api.PolicyHalt, api.PolicySkip),
		validate.Count("version", s.Version, maxNumber), validate.Count("max_attempts", s.MaxAttempts, maxNumber),
		validate.Count("max_in_flight", s.MaxInFlight, maxJobs), validate.Count("max_dead_letters", s.MaxDeadLetters, maxJobs),
		checkTTL("lease_ttl", s.LeaseTTL), CheckDuration("handover_timeout", s.HandoverTimeout),
		checkTTL("max_poll_interval", s.MaxPollInterval), CheckDuration("ack_timeout", s.AckTimeout),
		CheckDuration("backoff.initial", s.Backoff.Initial), CheckDuration("backoff.max", s.Backoff.Max),
		onlyFor(api.Projection, "tables", len(s.Tables) > 0 && !MayHaveTables(kind)), onlyFor(api.Projection, "reset_hook", isTrue(s.ResetHook)),
		onlyFor(api.Projection, "read_again", isTrue(s.ReadAgain)),
		onlyFor(api.Queue, "ack_timeout", s.AckTimeout != 0), onlyFor(api.Queue, "max_in_flight", s.MaxInFlight != 0),
		onlyFor(api.Queue, "max_dead_letters", s.MaxDeadLetters != 0), onlyFor(api.Queue, "ordered_by_key", isTrue(s.OrderedByKey)),
	)
}

func errNoTopics() *api.Error { return validate.Invalid("topics", "a consumer reads at least one") }

func checkTopics(field string, names []string) *api.Error {
	if err := validate.Count(field, len(names), validate.MaxConsumerTopics); err != nil {
		return err
	}
	for i, name := range names {
		if err := validate.Name(field, name); err != nil {
			return err
		}
		if slices.Contains(names[:i], name) {
			return validate.Invalid(field, "%q is named twice", name)
		}
	}
	return nil
}

func isTrue(b *bool) bool { return b != nil && *b }

// TrimError cuts a handler's error to the stored length, and makes it valid UTF-8.
func TrimError(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), validate.MaxErrorBytes)], "\uFFFD")
}

// CheckHandlers checks the handlers of a declaration, which may be nil.
func CheckHandlers(kind api.ConsumerType, h *command.Handlers) *api.Error {
	switch {
	case h == nil:
		return nil
	case kind == api.Group || kind == api.Queue:
		return validate.Invalid("handlers", "they belong to a projection, a route or a saga, and this is a %s", kind)
	}
	for _, recordType := range slices.Concat(h.Types, h.IgnoreEarlier) {
		if err := validate.Text("handlers", recordType, api.MaxTypeBytes); err != nil {
			return err
		}
	}
	return cmp.Or(
		validate.Count("handlers.types", len(h.Types), maxHandledTypes),
		validate.Count("handlers.ignore_earlier", len(h.IgnoreEarlier), reads.MaxPassedOverTypes+1),
	)
}

// CheckPassOver checks a list of records without a handler.
func CheckPassOver(req *command.PassOver) *api.Error {
	if len(req.Records) == 0 {
		return validate.Invalid("records", "it is needed")
	}
	total := 0
	for _, u := range req.Records {
		if total += len(u.Positions); len(u.Positions) == 0 || !slices.IsSorted(u.Positions) {
			return validate.Invalid("positions", "give at least one for each lease and type, in rising order")
		}
		if err := validate.Text("type", u.Type, api.MaxTypeBytes); err != nil {
			return err
		}
	}
	return validate.Count("positions", total, api.MaxPageRecords)
}
