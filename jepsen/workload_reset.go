package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/sqlsink"
)

// The reset workload has two projections write down each record that they apply, while
// an operator keeps moving their checkpoints. A trail must go from each record to the
// next, but for one jump to where each reset points.
var resetWorkload = workload{
	name: "reset", start: startResets, check: checkResets, consumers: trailConsumers,
	quota: map[string]int{"reset.append": 20, "reset.move": 3, "reset.caught-up": 1},
}

const (
	trailTopic = "trail.in"
	// maxRewind is in positions of the whole log, so it covers a second or two.
	maxRewind = 400
	// replayLimit outlasts most faults, since no other reset comes meanwhile.
	replayLimit = 10 * time.Second
)

// The order within a key is all that is checked, so both are partitioned.
var trailProjections = []projection{{"table-trail", false, api.Partitioned}, {"sqlite-trail", true, api.Partitioned}}

// trails has, by key, the positions in the order in which they were applied.
type trails map[string][]api.Position

func (t trails) lengths() map[string]int {
	lengths := map[string]int{}
	for key, trail := range t {
		lengths[key] = len(trail)
	}
	return lengths
}

// resetOp puts a projection's checkpoints at To. If it was then seen to catch up with
// Head, Before and After are the lengths of its trails before the reset and after that.
type resetOp struct {
	Name   string         `json:"name"`
	To     api.Position   `json:"to"`
	Head   api.Position   `json:"head,omitzero"`
	Before map[string]int `json:"before,omitzero"`
	After  map[string]int `json:"after,omitzero"`
}

type resetFinal struct {
	Events []entry           `json:"events"`
	Trails map[string]trails `json:"trails"`
}

func trailConsumers(c *client.Client, dir string) ([]*client.Consumer, error) {
	cfg := consumerConfig()
	cfg.Topics, cfg.LeaseTTL, cfg.PageSize = []string{trailTopic}, consumerTTL, 5
	db, err := trailProjections[1].open(dir)
	if err != nil {
		return nil, err
	}
	table := client.NewTable[[]api.Position](c, trailProjections[0].name)
	return []*client.Consumer{
		client.Project(c, trailProjections[0].name, client.Tables(table), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return table.In(tx).Update(ctx, m.Key, func(trail []api.Position) []api.Position { return append(slices.Clip(trail), m.Position) })
		})),
		client.Project(c, trailProjections[1].name, sqlsink.SQLite(db, sqlsink.Config{}), cfg, client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO trail VALUES (?, ?)", m.Key, m.Position)
			return err
		})),
	}, nil
}

func (p projection) trails(ctx context.Context, c *client.Client, dir string) (trails, error) {
	all := trails{}
	if !p.inSQL {
		return all, listRows(ctx, client.NewTable[[]api.Position](c, p.name), all)
	}
	return all, p.query(ctx, dir, "SELECT key, position FROM trail ORDER BY rowid", func(rows *sql.Rows) error {
		var key string
		var position api.Position
		err := rows.Scan(&key, &position)
		all[key] = append(all[key], position)
		return err
	})
}

func startResets(ctx context.Context, r *run) (func(context.Context) error, error) {
	err := errors.Join(
		r.declare(ctx, api.TopicSettings{Partitions: 2}, trailTopic),
		trailProjections[1].prepare(ctx, r.dir, "CREATE TABLE trail (key TEXT, position INTEGER)"),
	)
	if err != nil {
		return nil, err
	}
	r.each("trail-writer", 1, 200*time.Millisecond, func(ctx context.Context, p *process) {
		_ = p.appendID(ctx, "reset.append", trailTopic, fmt.Sprint("k", p.IntN(3)), 0)
	})
	r.each("resetter", 1, 700*time.Millisecond, resetProjection)

	return func(ctx context.Context) error {
		v := &resetFinal{Trails: map[string]trails{}}
		return r.process("final").record("reset.final", "", v, func() error {
			return r.readStable(ctx, trailTopic, func(events []entry) (err error) {
				v.Events = events
				for _, p := range trailProjections {
					if _, err = p.idleGeneration(ctx, r.direct); err == nil {
						v.Trails[p.name], err = p.trails(ctx, r.direct, r.dir)
					}
					if err != nil {
						return fmt.Errorf("%s: %w", p.name, err)
					}
				}
				return nil
			})
		})
	}, nil
}

// resetProjection goes back a little, which is forward for one that is far enough behind.
func resetProjection(ctx context.Context, p *process) {
	target := pick(p, trailProjections)
	head, err := p.client.Head(ctx)
	if err != nil {
		return
	}
	before, err := target.trails(ctx, p.client, p.dir)
	if err != nil {
		return
	}
	v := &resetOp{Name: target.name, To: head - min(head, api.Position(p.IntN(maxRewind)))}
	err = p.record("reset.move", "", v, func() error {
		_, err := p.client.Consumer(api.Projection, target.name).Reset(ctx, api.Reset{To: api.After(v.To), Force: true})
		return err
	})
	if err != nil || p.oneIn(2) { // The next may then come in the middle of the replay.
		return
	}
	_ = p.record("reset.caught-up", "", v, func() error {
		ctx, cancel := context.WithTimeout(p.generating, replayLimit)
		defer cancel()
		err := eventually(ctx, replayLimit, func(ctx context.Context) error {
			report, err := p.client.Consumer(api.Projection, target.name).Report(ctx)
			if err != nil {
				return err
			}
			for _, part := range report.Topics[0].Partitions {
				if part.Checkpoint < head && (part.Pending == nil || *part.Pending > 0) {
					return fmt.Errorf("partition %d is at %d", part.Partition, part.Checkpoint)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		after, err := target.trails(ctx, p.client, p.dir)
		v.Head, v.Before, v.After = head, before.lengths(), after.lengths()
		return err
	})
}

func checkResets(c *checker) {
	final, found := finalOf[resetFinal](c, "reset.final")
	if !found {
		return
	}
	checkWrites(c, opsOf[entry](c, "", "reset.append"), final.op, final.v.Events)
	records := trails{}
	for _, e := range final.v.Events {
		records[e.Key] = append(records[e.Key], e.Position)
	}
	for _, p := range trailProjections {
		others := func(o typed[resetOp]) bool { return o.v.Name != p.name || o.Outcome == failed }
		resets := slices.DeleteFunc(opsOf[resetOp](c, "", "reset.move"), others)
		replays := slices.DeleteFunc(opsOf[resetOp](c, ok, "reset.caught-up"), others)
		for key, positions := range records {
			trail := final.v.Trails[p.name][key]
			if fault := unexplainedJump(trail, positions, resets); fault != "" {
				c.report("wrong-trail", final.op, "for key %s, %s %s", key, p.name, fault)
			}
			for _, replay := range replays {
				checkReplay(c, replay, resets, trail[min(replay.v.Before[key], len(trail)):min(max(replay.v.Before[key], replay.v.After[key]), len(trail))], positions)
			}
		}
	}
}

// countThrough returns how many of some sorted positions are at or before one.
func countThrough(positions []api.Position, last api.Position) int {
	n, _ := slices.BinarySearch(positions, last+1)
	return n
}

// unexplainedJump describes the first step of a trail that is wrong, or returns "". A
// step must go to the next record, or to the target of a reset that explains no other
// step.
func unexplainedJump(trail, positions []api.Position, resets []typed[resetOp]) string {
	resetTargets := map[int]int{}
	for _, reset := range resets {
		resetTargets[countThrough(positions, reset.v.To)]++
	}
	next := 0
	for step, position := range trail {
		i, exists := slices.BinarySearch(positions, position)
		if i != next {
			resetTargets[i]--
		}
		if !exists || resetTargets[i] < 0 {
			return fmt.Sprintf("applied %d after %v, and no reset explains that", position, trail[max(0, step-5):step])
		}
		next = i + 1
	}
	if next < len(positions) && resetTargets[len(positions)] == 0 {
		return fmt.Sprintf("stopped before %d", positions[next])
	}
	return ""
}

// checkReplay checks that what followed a reset holds every record after its place.
func checkReplay(c *checker, replay typed[resetOp], resets []typed[resetOp], applied, positions []api.Position) {
	from := replay.v.To
	for _, reset := range resets {
		if reset.Outcome == unknown && reset.Call < replay.Return { // It may have come late.
			from = max(from, reset.v.To)
		}
	}
	for _, position := range positions[countThrough(positions, from):] {
		if position <= replay.v.Head && !slices.Contains(applied, position) {
			c.report("reset-ignored", replay.op, "%s was reset to after %d, and caught up without applying %d", replay.v.Name, replay.v.To, position)
			return
		}
	}
}
