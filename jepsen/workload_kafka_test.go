package main

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestTheKafkaCheckerRejectsEachBrokenPromise(t *testing.T) {
	at := func(id string, offset int64) kafkaEntry { return kafkaEntry{ID: id, Offset: offset} }
	send := func(e kafkaEntry) line { return did("kafka.send", e) }
	poll := func(list ...kafkaEntry) line { return did("kafka.poll", list) }
	final := func(list ...kafkaEntry) line { return did("kafka.final", list) }
	a, b, c := at("a", 0), at("b", 1), at("c", 2)
	inDoubt := got(api.ErrOutcomeUnknown, "kafka.send", at("a", -1))
	expect(t, checkKafka, []judged{
		{"in order, and fetched again", "", []line{send(a), send(b), poll(a, b), poll(b), final(a, b)}},
		{"in doubt, and there", "", []line{inDoubt, final(a)}},
		{"in doubt, and not there", "", []line{inDoubt, final()}},
		{"gone", "lost", []line{send(a), send(b), final(a)}},
		{"fetched, and then gone", "lost", []line{inDoubt, poll(a), final()}},
		{"twice", "duplicate", []line{send(a), final(a, at("a", 1))}},
		{"overtaken", "reordered", []line{send(b), send(a), final(a, b)}},
		{"acknowledged elsewhere", "offsets-disagree", []line{send(at("a", 1)), final(a)}},
		{"fetched elsewhere", "offsets-disagree", []line{send(a), poll(at("a", 1)), final(a)}},
		{"skipped in a fetch", "wrong-page", []line{send(a), send(b), send(c), poll(a, c), final(a, b, c)}},
		{"from nowhere", "never-written", []line{final(a)}},
	})
}
