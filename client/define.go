package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// ConsumerConfig describes a consumer. Only Topics is needed. A setting that the
// cluster stores keeps its value when it is left zero here.
type ConsumerConfig struct {
	// Topics are read. Changing them, Types or a projection's tables needs a higher
	// Version.
	Topics []string
	// Types, unless empty, are the only record types delivered. They must include
	// the type of each [On] handler. The old types that [Upcast] leads there are added.
	Types []string
	// StrictDecoding makes a record fail if its value has a field that the type of its
	// [On] handler lacks.
	StrictDecoding bool
	// IgnoreEarlier lists types that have gained a handler. A projection or route then
	// goes on without the records of those types that it has already passed over.
	IgnoreEarlier []string
	// ReadAgain allows a projection to be rebuilt although its handlers read the current
	// contents of other topics. They may then read other data, so its rows may change.
	ReadAgain bool
	// Start is where a new consumer begins. It defaults to api.Earliest(), but a
	// route or queue on a topic that already holds records must name it.
	Start api.Start
	// Version defaults to 1. Raising a projection's rebuilds it. Instances with a
	// lower version than the consumer's stand idle, once its [Tables] are switched.
	Version int
	// Distribution defaults to api.Partitioned.
	Distribution api.Distribution

	// MaxAttempts is how often a record may fail. It defaults to 5.
	MaxAttempts int
	// Backoff is the pause between attempts: 1s, doubling to 1 minute, by default.
	Backoff api.Backoff
	// OnPoison and OnGap default to api.PolicyHalt.
	OnPoison, OnGap api.Policy

	// PageSize is the most records that share a commit. It defaults to 500, or to
	// 5,000 for per-record handlers of [Tables].
	PageSize int
	// Concurrency is how many pages, or a queue's jobs, this instance works on
	// at once. It defaults to 16.
	Concurrency int
	// DrainTimeout is how long running handlers have to finish when [Run] is told to
	// stop, before their context ends. It defaults to 10s.
	DrainTimeout time.Duration

	// LeaseTTL is how long this instance may be silent before others take over. It
	// defaults to 5s. If its connections close, they take over within a second.
	LeaseTTL time.Duration
	// HandoverTimeout is how long an instance may take to give up a partition. It
	// defaults to 60s.
	HandoverTimeout time.Duration
	// MaxPollInterval is how long a handler may take over one record, or a group
	// between polls. It defaults to 5 minutes. A queue's jobs have no such limit.
	MaxPollInterval time.Duration

	// AckTimeout is how soon the jobs of a queue's dead worker go to another. It
	// defaults to 30s. A live worker keeps extending it.
	AckTimeout time.Duration
	// MaxInFlight bounds the jobs that a queue's workers hold, running or not. It
	// defaults to 10,000.
	MaxInFlight int
	// MaxDeadLetters is the count at which a queue halts. It defaults to 10,000.
	MaxDeadLetters int
	// OrderedByKey lets a queue deliver only one job of each key at a time. It cannot
	// change.
	OrderedByKey bool
}

const (
	defaultConcurrency     = 16
	defaultDrainTimeout    = 10 * time.Second
	defaultLeaseTTL        = 5 * time.Second
	defaultMaxPollInterval = 5 * time.Minute
)

// definition is a consumer that this process can run.
type definition struct {
	client      *Client
	log         *slog.Logger
	cfg         ConsumerConfig // with this instance's defaults filled in
	declaration wire.DeclareRequest
	// pageSizeUnset leaves the page size to the sink.
	pageSizeUnset bool
	// handledTypes lists the types that reach an [On] handler.
	handledTypes []string
	// err says what is wrong with the definition. Declare, Wait and Run return it.
	err error

	// run runs one instance.
	run func(context.Context, runner.Identity) error
	// count, if set, counts the read models in the sink's own database.
	count func(context.Context) (*int64, error)
	// holds, if set, reports whether that database has reached the cluster's checkpoints.
	holds func(context.Context, *wire.Checkpoints) (bool, error)
	// inMemory is set for a view. It answers the consumer operations in place of the cluster.
	inMemory wire.Backend

	reportedReads reportedReads
}

func newDefinition(c *Client, key api.ConsumerKey, cfg ConsumerConfig) *definition {
	def := &definition{client: c, log: c.conn().Logger().With("consumer", key.String()), err: cfg.check(key)}
	def.declaration = wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{
		Topics: slices.Clone(cfg.Topics), Types: slices.Clone(cfg.Types), Start: cfg.Start, Version: cmp.Or(cfg.Version, 1),
		Distribution: cfg.Distribution, MaxAttempts: cfg.MaxAttempts, Backoff: cfg.Backoff, OnPoison: cfg.OnPoison, OnGap: cfg.OnGap,
		HandoverTimeout: cfg.HandoverTimeout, MaxPollInterval: cfg.MaxPollInterval,
		AckTimeout: cfg.AckTimeout, MaxInFlight: cfg.MaxInFlight, MaxDeadLetters: cfg.MaxDeadLetters,
	}}
	if cfg.Types == nil {
		def.declaration.Types = []string{} // Nil would keep a stored filter, and hide records from new handlers.
	}
	if key.Type == api.Projection || cfg.ReadAgain {
		def.declaration.ReadAgain = &cfg.ReadAgain
	}
	if key.Type == api.Queue || cfg.OrderedByKey {
		def.declaration.OrderedByKey = &cfg.OrderedByKey
	}
	def.pageSizeUnset = cfg.PageSize == 0
	cfg.PageSize = cmp.Or(cfg.PageSize, validate.DefaultPageRecords)
	cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultConcurrency)
	cfg.DrainTimeout = cmp.Or(cfg.DrainTimeout, defaultDrainTimeout)
	cfg.LeaseTTL = cmp.Or(cfg.LeaseTTL, defaultLeaseTTL)
	cfg.MaxPollInterval = cmp.Or(cfg.MaxPollInterval, defaultMaxPollInterval)
	def.cfg = cfg
	return def
}

// check validates the settings that the client itself depends on. The cluster checks the rest.
func (cfg *ConsumerConfig) check(key api.ConsumerKey) error {
	var problems []error
	if err := validate.Name("name", key.Name); err != nil {
		problems = append(problems, err)
	}
	if len(cfg.Topics) == 0 {
		problems = append(problems, validate.Invalid("topics", "name at least one topic to read"))
	}
	if cfg.PageSize > api.MaxPageRecords {
		problems = append(problems, validate.TooLarge("page_size", cfg.PageSize, api.MaxPageRecords, "records in a page"))
	}
	for _, setting := range []struct {
		name     string
		negative bool
	}{
		{"page_size", cfg.PageSize < 0}, {"concurrency", cfg.Concurrency < 0}, {"max_attempts", cfg.MaxAttempts < 0},
		{"drain_timeout", cfg.DrainTimeout < 0}, {"lease_ttl", cfg.LeaseTTL < 0}, {"max_poll_interval", cfg.MaxPollInterval < 0},
		{"backoff", cfg.Backoff.Initial < 0 || cfg.Backoff.Max < 0},
	} {
		if setting.negative {
			problems = append(problems, validate.Invalid(setting.name, "it is negative; leave it 0 for the default"))
		}
	}
	return errors.Join(problems...)
}

func (def *definition) runnerConfig() runner.Config {
	conn, cfg := def.client.conn(), &def.cfg
	return runner.Config{
		Conn: conn, Coordinator: conn, Log: def.log, Declaration: &def.declaration,
		LeaseTTL: cfg.LeaseTTL, PageTimeout: cfg.MaxPollInterval, DrainTimeout: cfg.DrainTimeout,
		PageSize: cfg.PageSize, Concurrency: cfg.Concurrency,
	}
}

// setSink makes the consumer apply its pages to sink.
func (def *definition) setSink(sink runner.Sink) {
	if def.declaration.Type == api.Projection {
		def.declaration.ResetHook = new(sink.Reset != nil)
		def.declaration.Tables = append([]string{}, def.declaration.Tables...)
	}
	def.holds = sink.Holds
	def.run = func(ctx context.Context, id runner.Identity) error {
		return runner.Run(ctx, def.runnerConfig(), id, sink)
	}
}

func define[X any](c *Client, key api.ConsumerKey, cfg ConsumerConfig, handlers []Handler[X], install installer[X]) *Consumer {
	def := newDefinition(c, key, cfg)
	d, err := newDispatcher(def, handlers)
	if key.Type != api.Queue {
		def.declaration.Handlers = &wire.Handlers{
			Types: def.handledTypes, All: d.page != nil || d.other != nil, IgnoreEarlier: slices.Clone(cfg.IgnoreEarlier),
		}
	}
	install(def, d)
	def.err = errors.Join(def.err, err)
	consumer := &Consumer{client: c, key: key, def: def}
	c.conn().Defined().Store(key, consumer)
	return consumer
}

// Project defines a projection, which keeps read models in a sink up to date with
// its topics. Nothing happens until it is given to [Run].
func Project[X any](c *Client, name string, sink Sink[X], cfg ConsumerConfig, handlers ...Handler[X]) *Consumer {
	key := api.ConsumerKey{Type: api.Projection, Name: name}
	return define(c, key, cfg, handlers, func(def *definition, d *dispatcher[X]) {
		switch sink := runner.SinkBox[X](sink).Unbox().(type) {
		case installer[X]:
			sink(def, d)
		case runner.Store[X]:
			def.count = sink.Count
			def.setSink(runner.StoreSink(key, sink, d.handle, c.conn().Commit))
		case error:
			def.err = errors.Join(def.err, sink)
		default:
			def.err = errors.Join(def.err, validate.Invalid("sink", "make one with Tables, InMemory, OwnWrites or package sqlsink"))
		}
	})
}

// Route defines a route, which hands each record to another system: in order
// within a partition and for each key, and at least once, so the destination should
// deduplicate on [Message.ID]. What a handler appends to its [*Tx] is written
// exactly once.
func Route(c *Client, name string, cfg ConsumerConfig, handlers ...Handler[*Tx]) *Consumer {
	return define(c, api.ConsumerKey{Type: api.Route, Name: name}, cfg, handlers, func(def *definition, d *dispatcher[*Tx]) {
		def.setSink(def.txSink(d))
	})
}

// Work defines a queue's worker. Workers compete for single records, whatever the
// number of partitions. A handler that returns nil acknowledges its job, in one
// commit with what it appended to its [*Tx]. One that fails returns the job, which
// is a dead letter after MaxAttempts. A job that no handler takes waits for a worker
// that has one, so name Types if the topics hold records that are not jobs.
func Work(c *Client, name string, cfg ConsumerConfig, handlers ...Handler[*Tx]) *Consumer {
	return define(c, api.ConsumerKey{Type: api.Queue, Name: name}, cfg, handlers, func(def *definition, d *dispatcher[*Tx]) {
		if d.page != nil {
			def.err = errors.Join(def.err, validate.Invalid("handlers", "a queue has no pages; use On or OnRecord"))
		}
		def.run = func(ctx context.Context, id runner.Identity) error {
			return runner.Work(ctx, def.runnerConfig(), id, func(ctx context.Context, job *runner.Job) error { return def.handleJob(ctx, d, job) })
		}
	})
}

// Run declares the consumers and runs an instance of each, until ctx ends. Then it
// lets running handlers finish, commits their work, hands over to the other
// instances and returns nil.
//
// It keeps running through failing handlers, halts, newer versions, an unreachable cluster and a
// token that a restore has suspended; those show in reports and in the client's log.
// It returns an error, after stopping all the consumers, only if one cannot run as it
// is defined, the token is refused for another reason or the client is closed.
func Run(ctx context.Context, consumers ...*Consumer) error {
	for i, c := range consumers {
		if err := c.runnable(); err != nil {
			return err
		}
		if slices.ContainsFunc(consumers[:i], func(other *Consumer) bool { return other.key == c.key }) {
			return validate.Invalid("consumers", "%s is given twice; call Run again for a second instance", c.key)
		}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	identity := runner.NewIdentity()
	errs := make([]error, len(consumers))
	var running sync.WaitGroup
	for i, c := range consumers {
		running.Go(func() {
			defer stop()
			if err := c.def.run(ctx, identity); err != nil {
				errs[i] = fmt.Errorf("run %s: %w", c.key, err)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (c *Consumer) runnable() error {
	switch {
	case c.def == nil:
		return validate.Invalid("consumers", "%s has no handlers in this process; define it with Project, Route or Work", c.key)
	case c.def.err != nil:
		return fmt.Errorf("define %s: %w", c.key, c.def.err)
	}
	return nil
}
