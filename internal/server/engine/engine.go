package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// Engine is one node. It implements wire.Backend.
type Engine struct {
	replica *replica.Replica
	machine *fsm.Machine
	logger  *slog.Logger

	// supported is the latest format that this node knows. upToDate is set once the
	// cluster has taken it up.
	supported int
	upToDate  atomic.Bool

	// running ends when the node begins to stop.
	running context.Context
	stop    context.CancelFunc
	timers  sync.WaitGroup
	waiting atomic.Int64
	close   func() error

	access  accessState
	pins    pins
	backups atomic.Int64
	// paging holds a token for each page that is being put together.
	paging chan struct{}
	// searching holds a token for each long search for a condition. They may take a
	// quarter of the cores.
	searching      chan struct{}
	awaitingSearch atomic.Int64
	// ahead holds what is to be read ahead next.
	ahead chan log.Stretch
	// commands holds the buffers in which they are encoded.
	commands encoded.Scratch
}

// Open starts a node. Ctx bounds only the start.
func Open(ctx context.Context, cfg replica.Config) (*Engine, error) {
	e := &Engine{machine: new(fsm.Machine), logger: cfg.Logger, paging: make(chan struct{}, maxPaging), ahead: make(chan log.Stretch, 1)}
	e.searching = make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1))
	cfg.Features = cmp.Or(cfg.Features, fsm.Features)
	e.supported = cfg.Features
	if e.logger == nil {
		e.logger = slog.New(slog.DiscardHandler)
	}
	cfg.Tick, _ = fsm.Tick.Encode(&command.None{}, command.RequestID{}) // It has nothing to refuse.
	cfg, machine := withFaults(cfg, pinning{e.machine, &e.pins})
	var err error
	if e.replica, err = replica.Open(ctx, cfg, machine); err != nil {
		return nil, err
	}
	e.running, e.stop = context.WithCancel(context.Background())
	e.close = sync.OnceValue(func() error {
		e.stop()
		e.timers.Wait()
		return e.replica.Close()
	})
	if e.replica.Leading() {
		_, _ = e.settleFormat(ctx) // If it cannot, the first write does.
	}
	e.timers.Go(e.runClock)
	e.timers.Go(e.runCompaction)
	e.timers.Go(e.runReclaim)
	e.timers.Go(e.runReadAhead)
	e.timers.Go(e.runFeatures)
	e.replica.OnAsk(e.answer)
	e.timers.Go(func() {
		select {
		case <-e.replica.Done():
			e.stop()
		case <-e.running.Done():
		}
	})
	return e, nil
}

// Close ends the requests that are waiting, and stops the node.
func (e *Engine) Close() error { return e.close() }

// Done is closed when the node has stopped, by a failure or by Close.
func (e *Engine) Done() <-chan struct{} { return e.replica.Done() }

// Err returns the failure that stopped the node, or nil.
func (e *Engine) Err() error { return e.replica.Err() }

// call is one request in progress.
type call struct {
	*Engine
	ctx context.Context
	wire.Request
}

type handler func(*call) (any, error)

func handle[In, Out any](table map[*wire.Op]handler, op wire.Typed[In, Out], fn func(*call, *In) (*Out, error)) {
	table[op.Op] = func(c *call) (any, error) {
		out, err := fn(c, c.In.(*In))
		if err != nil {
			return nil, err
		}
		return out, nil
	}
}

var handlers = func() map[*wire.Op]handler {
	t := map[*wire.Op]handler{}
	handle(t, wire.PutTopic, (*call).putTopic)
	handle(t, wire.GetTopic, (*call).getTopic)
	handle(t, wire.ListTopics, (*call).listTopics)
	handle(t, wire.PreviewTopicDeletion, (*call).previewTopicDeletion)
	handle(t, wire.DeleteTopic, (*call).deleteTopic)
	handle(t, wire.CompactTopic, (*call).compactTopic)
	handle(t, wire.Commit, (*call).commit)
	handle(t, wire.ImportRecords, (*call).importRecords)
	handle(t, wire.ListImports, (*call).listImports)
	handle(t, wire.EndImport, (*call).endImport)
	handle(t, wire.GetReceipt, (*call).getReceipt)

	handle(t, wire.Read, (*call).readTopic)
	handle(t, wire.ReadAll, (*call).readAll)
	handle(t, wire.GetRecord, (*call).getRecord)
	handle(t, wire.Seek, (*call).seek)
	handle(t, wire.Latest, (*call).latest)
	handle(t, wire.Lookup, (*call).lookup)
	handle(t, wire.State, (*call).state)

	handle(t, wire.Declare, (*call).declare)
	handle(t, wire.GetConsumer, (*call).getConsumer)
	handle(t, wire.ListConsumers, (*call).listConsumers)
	handle(t, wire.ListInstances, (*call).listInstances)
	handle(t, wire.DeleteConsumer, (*call).deleteConsumer)
	handle(t, wire.Pause, (*call).pause)
	handle(t, wire.Resume, (*call).resume)
	handle(t, wire.ResumePastPoison, (*call).resumePastPoison)
	handle(t, wire.ResumePastGap, (*call).resumePastGap)
	handle(t, wire.Reset, (*call).reset)
	handle(t, wire.Rebuild, (*call).rebuild)
	handle(t, wire.Wait, (*call).wait)
	handle(t, wire.Skipped, (*call).skipped)

	handle(t, wire.Poll, (*call).poll)
	handle(t, wire.Heartbeat, (*call).heartbeat)
	handle(t, wire.Release, (*call).release)
	handle(t, wire.Leave, (*call).leave)
	handle(t, wire.Fail, (*call).fail)
	handle(t, wire.Align, (*call).align)
	handle(t, wire.Cleared, (*call).cleared)
	handle(t, wire.PassOver, (*call).passOver)
	handle(t, wire.Consult, (*call).consult)

	handle(t, wire.Receive, (*call).receive)
	handle(t, wire.Ack, (*call).ack)
	handle(t, wire.Nack, (*call).nack)
	handle(t, wire.Extend, (*call).extend)
	handle(t, wire.DeadLetters, (*call).deadLetters)
	handle(t, wire.PurgeDeadLetters, (*call).purge)
	handle(t, wire.Redrive, (*call).redrive)

	handle(t, wire.GetCluster, (*call).getCluster)
	handle(t, wire.InitCluster, (*call).initCluster)
	handle(t, wire.GetHash, (*call).getHash)
	handle(t, wire.Ready, (*call).ready)
	handle(t, wire.GetStatus, (*call).getStatus)
	handle(t, wire.RemoveMember, (*call).removeMember)
	handle(t, wire.ReplaceMember, (*call).replaceMember)
	handle(t, wire.Transfer, (*call).transfer)
	handle(t, wire.Verify, (*call).verify)

	handle(t, wire.CreateToken, (*call).createToken)
	handle(t, wire.ListTokens, (*call).listTokens)
	handle(t, wire.RevokeToken, (*call).revokeToken)
	handle(t, wire.ConfirmToken, (*call).confirmToken)
	handle(t, wire.WhoAmI, (*call).whoAmI)
	return t
}()

// Call answers one operation.
func (e *Engine) Call(ctx context.Context, req wire.Request) (any, error) {
	if e.running.Err() != nil {
		return nil, errStopped()
	}
	h := handlers[req.Op]
	if h == nil {
		return nil, api.ErrInvalid.Errorf("operation %s answers with a stream", req.Op.Name)
	}
	return h(&call{e, ctx, req})
}

func errStopped() error { return api.ErrUnavailable.Errorf("this node has stopped; try another") }

// check returns the first refusal, if there is one.
func check(refusals ...*api.Error) error {
	for _, err := range refusals {
		if err != nil {
			return err
		}
	}
	return nil
}

// view calls fn with this node's latest state.
func (e *Engine) view(fn func(*fsm.View) error) error {
	return e.checkRead(e.machine.Read(fn))
}

// checkRead stops the node if err says that its store is failing.
func (e *Engine) checkRead(err error) error {
	if failed, ok := errors.AsType[*fsm.ReadError](err); ok {
		e.replica.ReadFailed(failed.Err)
		return api.ErrUnavailable.Errorf("this node cannot read its store; try another, and see this one's log")
	}
	return err
}

// look returns what fn makes of this node's latest state.
func look[Out any](e *Engine, fn func(*fsm.View) (*Out, error)) (out *Out, err error) {
	err = e.view(func(v *fsm.View) error {
		out, err = fn(v)
		return err
	})
	return out, err
}

// query is look at a state that holds every commit which came before the call.
func query[Out any](c *call, fn func(*fsm.View) (*Out, error)) (*Out, error) {
	if err := c.replica.Sync(c.ctx); err != nil {
		return nil, err
	}
	return look(c.Engine, fn)
}
