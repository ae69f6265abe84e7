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

// store is a [runner.Store]. Every transaction that it commits keeps these rules:
//
//   - It first locks the projection's row, which names the last generation whose reset
//     hook has run. A reset locks that row exclusively, so it happens entirely before
//     or after each page and claim.
//   - A page locks its checkpoint rows, and checks that they match its leases.
//   - A claim has the cluster confirm its lease while it holds the checkpoint row's
//     lock. So owners claim a row in the order in which they were granted it, even
//     across histories, whose epochs cannot be compared.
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

// Some SQLite drivers number parameters as they first appear, so in every query
// $1 must come before $2.

func (s *store) readCheckpoint(ctx context.Context, q querier, projection string, l api.Lease, mode lockMode) (c checkpoint, err error) {
	err = q.QueryRowContext(ctx, `SELECT history, generation, epoch, revision, position FROM logd_checkpoints
		WHERE projection = $1 AND topic = $2 AND partition = $3`+s.dialect.locking(mode), projection, l.Topic, l.Partition).
		Scan(&c.History, &c.generation, &c.epoch, &c.Revision, &c.Position)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return c, err
}

// lockProjection locks the projection's row. It returns the last generation of this
// history whose reset hook has run, and the staged generation of any history. Either may
// be 0.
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

// lockGeneration takes a shared lock on the projection's row, which blocks a reset or a
// switch. It fails if a later generation has begun, and reports whether this one is
// staged.
func (s *store) lockGeneration(ctx context.Context, tx *sql.Tx, projection, history string, generation uint64) (isStaged bool, _ error) {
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

// ensureTables creates the sink's tables if they are missing, as on first use or after a
// restore. It checks first, because the role may not be allowed to create tables.
func (s *store) ensureTables(ctx context.Context) error {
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
	if row, err := s.readCheckpoint(ctx, s.db, name, l, unlocked); err == nil && row == expected(c.History, c.Generation, l) {
		return nil
	} else if err != nil {
		if err := s.ensureTables(ctx); err != nil {
			return err
		}
	}
	_, err := s.transact(ctx, sql.LevelReadCommitted, func(tx *sql.Tx) error {
		if _, err := s.lockGeneration(ctx, tx, name, c.History, c.Generation); err != nil {
			return err
		}
		// A row that is missing cannot be locked.
		if _, err := tx.ExecContext(ctx, `INSERT INTO logd_checkpoints (projection, topic, partition, history, generation, epoch, revision, position)
			VALUES ($1, $2, $3, '', 0, 0, 0, 0) ON CONFLICT DO NOTHING`, name, l.Topic, l.Partition); err != nil {
			return err
		}
		row, err := s.readCheckpoint(ctx, tx, name, l, exclusive)
		if err != nil {
			return err
		}
		alignCtx, cancel := context.WithTimeout(ctx, alignTimeout)
		defer cancel()
		aligned, err := c.Align(alignCtx, row.Row)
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

// checkStart refuses to start a generation behind the row that an earlier one left, since
// no reset hook has cleared that one's records. Running the hook automatically is not
// safe: the log may not hold the records that it would wipe.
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
			handled = err == nil // A failure of leave is not caused by a record.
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
	// Pass on only the text of a classified error, because a handler's error may carry any
	// code or wrapper.
	switch kind := s.dialect.classify(cause, rollback); {
	case handled && ctx.Err() != nil:
		return err // The handlers ran out of time, which also ends the connection.
	case kind == contention:
		return api.ErrConflict.Errorf("%v", err)
	case kind == outage || !handled:
		return &runner.Transient{Err: errors.New("database: " + err.Error())}
	case errors.Is(cause, sql.ErrTxDone):
		return errors.New("a handler ended the transaction; it must neither commit nor roll back")
	}
	return err
}

// beginPage takes a page's locks. During a staged rebuild, it also redirects the handlers
// to the copies. The caller calls leave before it commits.
func (s *store) beginPage(ctx context.Context, tx *sql.Tx, p *runner.Page) (leave func() error, _ error) {
	isStaged, err := s.lockGeneration(ctx, tx, p.Consumer.Name, p.History, p.Generation)
	if err == nil {
		err = s.lockPage(ctx, tx, p)
	}
	if err != nil || !isStaged || len(p.Records) == 0 {
		return func() error { return nil }, err
	}
	run := &script{ctx: ctx, tx: tx}
	c := s.stagedCopies(run, p.Consumer)
	c.enter()
	return func() error { c.leave(); return run.err }, run.err
}

// lockPage locks and checks the rows that a page may move. It also checks the row that is
// furthest ahead, and the rows that the page must follow. A restore of the database would
// have moved one of those back, and the page must not overtake records that other
// partitions have lost.
func (s *store) lockPage(ctx context.Context, tx *sql.Tx, p *runner.Page) error {
	furthest := slices.MaxFunc(p.Leases, func(a, b api.Lease) int { return cmp.Compare(a.From, b.From) })
	for _, l := range p.Leases {
		if l.To == l.From && l.Token != furthest.Token {
			continue
		}
		switch row, err := s.readCheckpoint(ctx, tx, p.Consumer.Name, l, exclusive); {
		case err != nil:
			return err
		case row.epoch != l.Epoch:
			return api.ErrFenced.Errorf("the row of partition %d of %s is at epoch %d, not %d", l.Partition, l.Topic, row.epoch, l.Epoch)
		case row != expected(p.History, p.Generation, l):
			return api.ErrCheckpointMoved.Errorf("the row of partition %d of %s, at position %d, is not as its lease left it", l.Partition, l.Topic, row.Position)
		}
	}
	for _, l := range p.Follows {
		if row, err := s.readCheckpoint(ctx, tx, p.Consumer.Name, l, unlocked); err != nil {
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

// commitError is a failure of COMMIT. The transaction may still have taken effect, which
// the next claim finds out.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// transact runs work in a transaction, and commits it. After an error, it also returns the
// result of rolling back, which shows whether the connection is alive.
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
