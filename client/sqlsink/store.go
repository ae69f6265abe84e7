package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/wire"
)

// store is a [runner.Store]. These hold for every transaction that it commits:
//
//   - It has first locked the projection's row, which names the last generation
//     whose reset hook has run. A reset locks it exclusively, and so comes wholly
//     before or after each page and claim.
//   - A page has locked its checkpoint rows, and found them as its leases say.
//   - A claim has had its lease confirmed by the cluster while it held the row's
//     lock. So owners claim in the order of their grants, even across histories,
//     whose epochs cannot be compared.
type store struct {
	Config
	db      *sql.DB
	dialect dialect
}

// checkpoint is a row of logd_checkpoints. A missing one is zero.
type checkpoint struct {
	runner.Row
	generation uint64
	epoch      api.Epoch
}

// expected returns the row that agrees with a lease.
func expected(history string, generation uint64, l api.Lease) checkpoint {
	return checkpoint{runner.Row{History: history, Revision: l.Revision, Position: l.From}, generation, l.Epoch}
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Some SQLite drivers number parameters as they first appear, so $1 comes before $2.

func (s *store) read(ctx context.Context, q querier, projection string, l api.Lease, mode lockMode) (c checkpoint, err error) {
	err = q.QueryRowContext(ctx, `SELECT history, generation, epoch, revision, position FROM logd_checkpoints
		WHERE projection = $1 AND topic = $2 AND partition = $3`+s.dialect.locking(mode), projection, l.Topic, l.Partition).
		Scan(&c.History, &c.generation, &c.epoch, &c.Revision, &c.Position)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return c, err
}

// lockProjection returns the last generation of this history whose reset hook has
// run, and the generation of any history that is staged. Either may be 0.
func (s *store) lockProjection(ctx context.Context, tx *sql.Tx, projection, history string, mode lockMode) (cleared, staged uint64, err error) {
	var of string
	var generation int64
	lock := func() error {
		return tx.QueryRowContext(ctx, `SELECT history, generation FROM logd_projections WHERE projection = $1`+s.dialect.locking(mode),
			projection).Scan(&of, &generation)
	}
	if err = lock(); errors.Is(err, sql.ErrNoRows) {
		if _, err = tx.ExecContext(ctx, `INSERT INTO logd_projections (projection, history, generation) VALUES ($1, '', 0)
			ON CONFLICT DO NOTHING`, projection); err == nil {
			err = lock()
		}
	}
	if of == history {
		cleared = uint64(max(generation, -generation))
	}
	return cleared, uint64(max(-generation, 0)), err
}

// enter fails if a later generation has begun, and else holds off its reset hook, and
// any switch. It reports whether the generation is staged.
func (s *store) enter(ctx context.Context, tx *sql.Tx, projection, history string, generation uint64) (isStaged bool, _ error) {
	switch cleared, staged, err := s.lockProjection(ctx, tx, projection, history, shared); {
	case err != nil:
		return false, err
	case cleared > generation:
		return false, api.ErrFenced.Errorf("the database is at generation %d of %s, and this instance at %d", cleared, projection, generation)
	case staged != 0 && staged != generation:
		return false, fmt.Errorf("the database is in the middle of a rebuild of %s that the cluster has forgotten; rebuild it", projection)
	default:
		return staged != 0, nil
	}
}

// prepare creates the tables if they are missing, as they may also be after a
// restore. It looks first, since it may have no right to create any.
func (s *store) prepare(ctx context.Context) error {
	if _, err := s.db.ExecContext(ctx, `SELECT 1 FROM logd_projections, logd_checkpoints WHERE 1 = 0`); err == nil {
		return nil
	}
	if err := s.dialect.create(ctx, s.db, s.IdleTimeout); err != nil {
		return fmt.Errorf("find or create the tables of sqlsink.Schema: %w", err)
	}
	return nil
}

// Claim takes over a partition's row, and makes it agree with the cluster.
func (s *store) Claim(ctx context.Context, c runner.Claim) error {
	name, l := c.Consumer.Name, c.Lease
	if row, err := s.read(ctx, s.db, name, l, unlocked); err == nil && row == expected(c.History, c.Generation, l) {
		return nil
	} else if err != nil {
		if err := s.prepare(ctx); err != nil {
			return err
		}
	}
	_, err := s.transact(ctx, sql.LevelReadCommitted, func(tx *sql.Tx) error {
		if _, err := s.enter(ctx, tx, name, c.History, c.Generation); err != nil {
			return err
		}
		// A row that is missing cannot be locked.
		if _, err := tx.ExecContext(ctx, `INSERT INTO logd_checkpoints (projection, topic, partition, history, generation, epoch, revision, position)
			VALUES ($1, $2, $3, '', 0, 0, 0, 0) ON CONFLICT DO NOTHING`, name, l.Topic, l.Partition); err != nil {
			return err
		}
		row, err := s.read(ctx, tx, name, l, exclusive)
		if err != nil {
			return err
		}
		aligning, cancel := context.WithTimeout(ctx, alignTimeout)
		defer cancel()
		aligned, err := c.Align(aligning, row.Row)
		if err != nil {
			return err
		}
		if err := checkStart(c, row, aligned); err != nil {
			return err
		}
		return updateOne(ctx, tx, `UPDATE logd_checkpoints SET history = $1, generation = $2, epoch = $3, revision = $4, position = $5
			WHERE projection = $6 AND topic = $7 AND partition = $8`,
			aligned.History, int64(c.Generation), int64(l.Epoch), int64(aligned.Revision), int64(aligned.Position), name, l.Topic, l.Partition)
	})
	return err
}

// checkStart refuses to let a generation begin behind the row of an earlier one,
// which no reset hook has removed. Running the hook unasked would be no answer:
// the log may no longer hold what it would wipe.
func checkStart(c runner.Claim, row checkpoint, aligned runner.Row) error {
	related := row.History == c.History || slices.ContainsFunc(c.Lineage, func(a wire.Ancestor) bool { return a.History == row.History })
	if !related || row.generation >= c.Generation || aligned.Position >= row.Position {
		return nil
	}
	return fmt.Errorf("the database already has the records through position %d, so starting after %d would apply them twice: "+
		"%s was deleted and declared again, or the database is from before its last rebuild; rebuild it", row.Position, aligned.Position, c.Consumer)
}

func updateOne(ctx context.Context, tx *sql.Tx, query string, args ...any) error {
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 1 {
		return err
	}
	return errors.New("a row of logd_checkpoints or logd_projections changed under its lock; a handler or a reset hook must leave those tables alone")
}

// Apply runs a page's handlers and moves its rows, in one transaction.
func (s *store) Apply(ctx context.Context, p *runner.Page, handle func(*sql.Tx) ([]api.Lease, error)) error {
	handled := false
	rollback, err := s.transact(ctx, s.Isolation, func(tx *sql.Tx) error {
		leave, err := s.beginPage(ctx, tx, p)
		if err != nil {
			return err
		}
		handled = true
		moves, err := handle(tx)
		for _, l := range moves {
			if err == nil && l.To > l.From {
				err = updateOne(ctx, tx, `UPDATE logd_checkpoints SET position = $1
					WHERE projection = $2 AND topic = $3 AND partition = $4 AND epoch = $5 AND position = $6`,
					int64(l.To), p.Consumer.Name, l.Topic, l.Partition, int64(l.Epoch), int64(l.From))
			}
		}
		if err == nil {
			err = leave()
			handled = err == nil // No record is to blame for that.
		}
		return err
	})
	if err == nil || runner.IsOwnershipLost(err) {
		return err
	}
	cause := err
	if failure, ok := errors.AsType[*runner.HandlerError](err); ok {
		cause = failure.Err
	}
	// Only the text is passed on, since a handler's error may carry any code or mark.
	switch blame := s.dialect.judge(cause, rollback); {
	case handled && ctx.Err() != nil:
		return err // The handlers ran out of time, which also ends the connection.
	case blame == contention:
		return api.ErrConflict.Errorf("%v", err)
	case blame == outage || !handled:
		return &runner.Transient{Err: errors.New("database: " + err.Error())}
	case errors.Is(cause, sql.ErrTxDone):
		return errors.New("a handler ended the transaction; it must neither commit nor roll back")
	}
	return err
}

// beginPage takes a page's locks, and leads its handlers to the copies of a staged
// rebuild. The caller calls leave before it commits.
func (s *store) beginPage(ctx context.Context, tx *sql.Tx, p *runner.Page) (leave func() error, _ error) {
	isStaged, err := s.enter(ctx, tx, p.Consumer.Name, p.History, p.Generation)
	if err == nil {
		err = s.lockPage(ctx, tx, p)
	}
	if err != nil || !isStaged || len(p.Records) == 0 {
		return func() error { return nil }, err
	}
	c, err := s.staged(ctx, tx, p.Consumer)
	if err != nil {
		return nil, err
	}
	return c.enter(ctx)
}

// lockPage locks the rows that a page may move, and checks them. It also checks
// the row that is furthest on and those that the page follows, one of which any restore
// would have moved back: the page must not overtake what the other partitions have lost.
func (s *store) lockPage(ctx context.Context, tx *sql.Tx, p *runner.Page) error {
	furthest := slices.MaxFunc(p.Leases, func(a, b api.Lease) int { return cmp.Compare(a.From, b.From) })
	for _, l := range p.Leases {
		if l.To == l.From && l.Token != furthest.Token {
			continue
		}
		switch row, err := s.read(ctx, tx, p.Consumer.Name, l, exclusive); {
		case err != nil:
			return err
		case row.epoch != l.Epoch:
			return api.ErrFenced.Errorf("the row of partition %d of %s is at epoch %d, not %d", l.Partition, l.Topic, row.epoch, l.Epoch)
		case row != expected(p.History, p.Generation, l):
			return api.ErrCheckpointMoved.Errorf("the row of partition %d of %s, at position %d, is not as its lease left it", l.Partition, l.Topic, row.Position)
		}
	}
	for _, l := range p.Follows {
		if row, err := s.read(ctx, tx, p.Consumer.Name, l, unlocked); err != nil {
			return err
		} else if row.Position < l.From {
			return api.ErrCheckpointMoved.Errorf("the row of partition %d of %s has gone back from position %d to %d", l.Partition, l.Topic, l.From, row.Position)
		}
	}
	return nil
}

// Count runs the count query, if there is one.
func (s *store) Count(ctx context.Context) (count *int64, err error) {
	if s.CountQuery != "" {
		err = s.db.QueryRowContext(ctx, s.CountQuery).Scan(&count)
	}
	return count, err
}

// commitError may have come after the commit took effect. The next claim finds out.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// transact commits what work did, or else also returns how rolling back went.
func (s *store) transact(ctx context.Context, isolation sql.IsolationLevel, work func(*sql.Tx) error) (rollback, err error) {
	tx, done, err := s.dialect.begin(ctx, s.db, &sql.TxOptions{Isolation: isolation}, s.IdleTimeout)
	if err != nil {
		return nil, err
	}
	defer done()
	defer func() { rollback = tx.Rollback() }()
	if err := work(tx); err != nil {
		return nil, err
	}
	if err := tx.Commit(); err != nil {
		return nil, commitError{fmt.Errorf("commit: %w", err)}
	}
	return nil, nil
}
