package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestReadPagesByItselfWithinItsBounds(t *testing.T) {
	both(t, func(e *env) {
		topic, other := e.topic("t", 4), e.topic("other", 1)
		first := e.fill(topic, 2000, 2)
		tagged := e.append(other, client.NewEvent("", Added{}, "a", "b"), api.Draft{Tags: []string{"a"}}) - 1
		backwards := run(first, 1500)
		slices.Reverse(backwards)
		for _, test := range []struct {
			query client.Query
			want  []api.Position
		}{
			{client.Query{Topic: topic}, run(first, 2000)},
			{client.Query{Topic: topic, Limit: 300}, run(first, 300)},
			{client.Query{Topic: topic, Start: api.After(first + 9), Until: first + 999}, run(first+10, 990)},
			{client.Query{Topic: topic, Start: api.From(first + 1499), Reverse: true}, backwards},
			{client.Query{Topic: topic, Key: "k1", Reverse: true, Limit: 2}, []api.Position{first + 1999, first + 1997}},
			{client.Query{Topic: topic, Start: api.Latest()}, nil},
			{client.Query{Topics: []string{other, topic}, Types: []string{"added"}, Start: api.From(first + 1999)}, []api.Position{first + 1999, tagged}},
			{client.Query{Topic: other, Tags: []string{"b", "a"}}, run(tagged, 1)},
		} {
			e.equal(positions(testkit.Must(collect(e.c.Read(e.ctx, test.query)))), test.want)
		}
		e.is(errOf(collect(e.c.Read(e.ctx, client.Query{Topic: topic, Start: api.After(1 << 40)}))), api.ErrPositionAhead)
		e.is(errOf(collect(e.c.Read(e.ctx, client.Query{Topic: topic, Limit: -1}))), api.ErrInvalid)
	})
}

func TestALongReadFetchesOnePageAheadAndNoRecordTooMany(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 2)
	first := e.fill(topic, 10_000, 5)
	const limit, thirdPage = 9500, 256 + 1024
	var requests, asked atomic.Int64
	ahead := make(chan struct{})
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if requests.Add(1) == 4 {
			close(ahead)
		}
		asked.Add(int64(req.In.(*wire.ReadRequest).Limit))
		return send()
	})
	var got []api.Position
	for r, err := range c.Read(e.ctx, client.Query{Topic: topic, Limit: limit}) {
		if e.ok(err); len(got) == thirdPage {
			receive(e, ahead)
		}
		got = append(got, r.Position)
	}
	e.equal(got, run(first, limit))
	e.equal(asked.Load(), int64(limit))
}

func TestBreakingOutOfAReadEndsItsRequest(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	first := e.fill(topic, 6000, 1)
	var requests, open atomic.Int64
	reached := make(chan struct{})
	c := e.through(func(ctx context.Context, _ wire.Request, send func() (any, error)) (any, error) {
		defer open.Add(-1)
		if open.Add(1); requests.Add(1) == 4 {
			close(reached)
			<-ctx.Done()
		}
		return send()
	})
	for r, err := range c.Follow(e.ctx, client.Query{Topic: topic}) {
		if e.ok(err); r.Position == first+2000 {
			receive(e, reached)
			break
		}
	}
	e.equal([]int64{requests.Load(), open.Load()}, []int64{4, 0})
}

func TestReadEndsAtTheHeadThatItBeganWith(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 600, 1)
		n := 0
		for _, err := range e.c.Read(e.ctx, client.Query{Topic: topic}) {
			if e.ok(err); n%100 == 0 {
				e.fill(topic, 200, 1)
			}
			n++
		}
		e.equal(n, 600)
	})
}

func TestACursorGoesOnAndNoticesLostHistory(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		first := e.fill(topic, 10, 3)
		page := testkit.Must(e.c.Page(e.ctx, client.Query{Topic: topic, Limit: 4}))
		e.equal(page.CaughtUp, false)
		rest := testkit.Must(e.c.Page(e.ctx, client.Query{Topic: topic, Cursor: page.Cursor}))
		e.equal(append(positions(page.Records), positions(rest.Records)...), run(first, 10))
		e.equal(rest.CaughtUp, true)

		waited := make(chan client.Page)
		go func() {
			waited <- testkit.Must(e.c.Page(e.ctx, client.Query{Topic: topic, Cursor: rest.Cursor, Wait: time.Minute}))
		}()
		live := e.fill(topic, 1, 1)
		e.equal(positions(receive(e, waited).Records), run(live, 1))

		e.trim(topic)
		e.is(errOf(e.c.Page(e.ctx, client.Query{Topic: topic, Cursor: page.Cursor})), api.ErrHistoryMissing)
	})
}

// trim removes all of a topic's records.
func (e *env) trim(topic string) {
	e.Helper()
	testkit.Must(e.c.DeclareTopic(e.ctx, topic, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Millisecond)}}))
	for testkit.Must(e.c.CompactTopic(e.ctx, topic)).Records > 0 {
	}
	testkit.Must(e.c.DeclareTopic(e.ctx, topic, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Duration)}}))
}

func TestFollowHasNoGapOrRepeatAndMarksCatchingUp(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 4)
		want := run(e.fill(topic, 1000, 7), 1000)
		var got []api.Position
		caughtUpAt := -1
		query := client.Query{Topic: topic, Limit: 1500, OnCaughtUp: func() {
			caughtUpAt = len(got)
			want = append(want, run(e.fill(topic, 400, 7), 400)...)
		}}
		for r, err := range e.c.Follow(e.ctx, query) {
			if e.ok(err); len(got) == 100 {
				want = append(want, run(e.fill(topic, 100, 7), 100)...)
			}
			got = append(got, r.Position)
		}
		e.equal(got, want)
		e.equal(caughtUpAt, 1100)

		ctx, cancel := context.WithCancel(e.ctx)
		e.is(errOf(collect(e.c.Follow(ctx, client.Query{Topic: topic, OnCaughtUp: cancel}))), context.Canceled)
		e.equal(len(testkit.Must(collect(e.c.Follow(e.ctx, client.Query{Topic: topic, Until: want[9]})))), 10)
	})
}

func TestASubscriberGetsWhatIsNewAndIsToldOfASkip(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 3, 1)
		var first, missed, last api.Position
		var got []string
		for r, err := range e.c.Subscribe(e.ctx, client.Query{Topic: topic, Limit: 2, OnCaughtUp: func() { first = e.fill(topic, 1, 1) }}) {
			if skip, ok := errors.AsType[*client.SkipError](err); ok {
				got = append(got, fmt.Sprint("skip ", skip.From <= missed && missed <= skip.To))
				last = e.fill(topic, 1, 1)
				continue
			}
			e.ok(err)
			if got = append(got, fmt.Sprint(r.Position)); r.Position == first {
				missed = e.fill(topic, 1, 1)
				e.trim(topic)
			}
		}
		e.equal(got, []string{fmt.Sprint(first), "skip true", fmt.Sprint(last)})
		e.is(errOf(collect(e.c.Subscribe(e.ctx, client.Query{Topic: topic, Start: api.Earliest()}))), api.ErrInvalid)
	})
}

func TestSeekFindsTheEarliestRecordAtOrAfterATime(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		var drafts []api.Draft
		for _, seconds := range []int64{200, 210, 205, 215} {
			drafts = append(drafts, api.Draft{Partition: new(0), EventTime: time.Unix(seconds, 0)})
		}
		second := e.append(topic, drafts...) - 2
		e.equal(testkit.Must(e.c.Seek(e.ctx, topic, time.Unix(205, 0), api.ByEventTime)), []api.PartitionPosition{{Position: &second}, {Partition: 1}})
	})
}

func TestStateListsLiveKeysAtOnePosition(t *testing.T) {
	both(t, func(e *env) {
		topic := testkit.Must(e.c.DeclareTopic(e.ctx, e.name("t"), api.TopicSettings{Kind: api.ReadModel})).Name
		var drafts []api.Draft
		var want, got []string
		for i := range 400 {
			want = append(want, fmt.Sprintf("a%03d", i))
			drafts = append(drafts, api.Draft{Key: want[i]})
		}
		e.append(topic, append(drafts, api.Draft{Key: "b"}, api.Draft{Key: "a000", Tombstone: true})...)
		for r, err := range e.c.State(e.ctx, topic, "a") {
			if e.ok(err); len(got) == 0 {
				e.append(topic, api.Draft{Key: "a399", Tombstone: true}, api.Draft{Key: "a400"})
			}
			got = append(got, r.Key)
		}
		e.equal(got, want[1:])
	})
}
