package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

func checkQueue(key api.ConsumerKey) *api.Error {
	if err := consumers.CheckKey(key); err != nil || key.Type == api.Queue {
		return err
	}
	return validate.Invalid("type", "this is an operation of queues, and %s is a %s, whose instances poll", key.Name, key.Type)
}

// queueAvailability is what a queue has for a worker, in one state.
type queueAvailability struct {
	wire.ReceiveReply
	// hasWork is set if a receive command is worth proposing, and delivered if one has
	// taken records.
	hasWork, delivered bool
	// mayBeCold is set if a new command could take cold records.
	mayBeCold bool
	subjects  []fsm.Subject
}

// availability looks at a queue. Taken, if not nil, is the result of a receive command,
// whose records it fetches.
func (c *call) availability(req *command.Receive, taken *fsm.Received) (*queueAvailability, error) {
	return readRecords(c, ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*queueAvailability, error) {
		avail := &queueAvailability{
			ReceiveReply: wire.ReceiveReply{State: con.State(v.Env), AckTimeout: con.Settings.AckTimeout, History: v.History, Lineage: v.Lineage},
			subjects:     []fsm.Subject{fsm.Consumer(con.Key)},
		}
		if taken != nil && taken.Consumer == con.ID {
			defer c.acquirePageSlot()()
			avail.Deliveries = queue.Fetch(v.Env, con, taken.Deliveries)
		}
		if avail.delivered = taken != nil && len(taken.Deliveries) > 0; avail.delivered {
			return avail, nil
		}
		for _, name := range con.Settings.Topics {
			avail.subjects = append(avail.subjects, fsm.Topic(name))
		}
		// An earlier attempt, whose reply was lost, may have taken records.
		avail.hasWork = queue.HasWork(v.Env, con, req) || v.HasResult(c.requestID())
		avail.mayBeCold = avail.hasWork && queue.ReadsCold(v.Env, con) && !v.HasResult(c.requestID())
		return avail, check(con.CheckVersion(req.Version))
	}))
}

// receive proposes a command only when there is something to take, so that idle workers
// cause no writes.
func (c *call) receive(in *wire.ReceiveRequest) (*wire.ReceiveReply, error) {
	req := (*command.Receive)(in)
	err := check(checkQueue(req.ConsumerKey), validate.Text("instance", req.Instance, api.MaxNameBytes), validate.Page(req.Limit, 0, 0, req.Wait),
		validate.Count("ahead", req.Ahead, api.MaxPageRecords-cmp.Or(req.Limit, 1)))
	if err == nil && req.Isolate && req.Instance == "" {
		err = validate.Invalid("instance", "isolate needs it; give each process a name of its own")
	}
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(req.Wait)
	first, err := c.availability(req, nil)
	if err != nil || !first.hasWork { // This node may be behind.
		if err = c.replica.Sync(c.ctx); err == nil {
			first, err = c.availability(req, nil)
		}
	}
	if err != nil {
		c.noteInstance(req.ConsumerKey, req.Instance, req.Version)
		return nil, err
	}

	return await(c, longPoll{subjects: first.subjects, deadline: deadline, every: contactInterval}, func(last bool) (*wire.ReceiveReply, error) {
		c.noteInstance(req.ConsumerKey, req.Instance, req.Version)
		avail, err := c.availability(req, nil)
		for err == nil && avail.hasWork {
			avail, err = c.take(req, avail)
		}
		switch {
		case err != nil:
			return nil, err
		case last || avail.delivered || avail.State != first.State:
			return &avail.ReceiveReply, nil
		}
		return nil, cmp.Or(c.checkContact(&wire.Freshness{Consistency: api.Connected}), errNotYet)
	})
}

// take proposes a receive command, and fetches its records. While the archive is away, no job may
// spend an attempt, so it first reads the cold records that it expects. If it then gets others that it
// cannot read, it hands them back. The reply is empty in that case, since after an error the client
// would ask for the same command's result again.
func (c *call) take(req *command.Receive, before *queueAvailability) (*queueAvailability, error) {
	if before.mayBeCold {
		_, err := readRecords(c, ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*struct{}, error) {
			defer c.acquirePageSlot()()
			queue.ReadNextCold(v.Env, con, req)
			return nil, nil
		}))
		if err != nil {
			return nil, err
		}
	}
	taken, err := writeAndWait(c, fsm.Receive, req)
	if err != nil {
		return nil, err
	}
	avail, err := c.availability(req, taken)
	if !errors.Is(err, api.ErrArchiveUnavailable) {
		return avail, err
	}
	receipts := peek(c.Engine, func(v *fsm.View) (receipts []string) {
		for _, d := range taken.Deliveries {
			receipts = append(receipts, d.Token(v.Env, taken.Consumer))
		}
		return receipts
	})
	if proposeAndApply(c.ctx, c.Engine, fsm.Nack, &command.Nack{ConsumerKey: req.ConsumerKey, Receipts: receipts, Unstarted: true}) != nil {
		return nil, err
	}
	return &queueAvailability{ReceiveReply: before.ReceiveReply, delivered: true}, nil
}

func checkReceipts(key api.ConsumerKey, receipts []string) *api.Error {
	return cmp.Or(checkQueue(key), required("receipts", len(receipts) > 0), validate.Count("receipts", len(receipts), api.MaxCommitRecords))
}

func (c *call) ack(req *wire.AckRequest) (*wire.Empty, error) {
	return writeEmpty(c, fsm.Ack, (*command.Ack)(req), checkReceipts(req.ConsumerKey, req.Receipts))
}

func (c *call) nack(req *wire.NackRequest) (*wire.Empty, error) {
	if err := check(checkReceipts(req.ConsumerKey, req.Receipts), consumers.CheckDuration("delay", *cmp.Or(req.Delay, new(time.Duration)))); err != nil {
		return nil, err
	}
	if req.Unstarted && (req.Delay != nil || req.Error != "" || req.Transient) {
		return nil, validate.Invalid("unstarted", "a job that was not started has not failed; leave out delay, error and transient")
	}
	trimmed := command.Nack(*req)
	trimmed.Error = consumers.TrimError(req.Error)
	return writeEmpty(c, fsm.Nack, &trimmed)
}

func (c *call) extend(req *wire.ExtendRequest) (*wire.Empty, error) {
	return writeEmpty(c, fsm.Extend, (*command.Extend)(req), checkReceipts(req.ConsumerKey, req.Receipts), consumers.CheckDuration("timeout", req.Timeout))
}

func (c *call) deadLetters(req *wire.ListRequest) (*wire.DeadLetterList, error) {
	limit, err := checkList(req)
	if err = cmp.Or(err, check(checkQueue(req.ConsumerKey))); err != nil {
		return nil, err
	}
	if err := c.replica.Sync(c.ctx); err != nil {
		return nil, err
	}
	return readRecords(c, ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*wire.DeadLetterList, error) {
		if err := v.CheckNotLost("after", req.After); err != nil {
			return nil, err
		}
		defer c.acquirePageSlot()()
		return new(queue.DeadLetters(v.Env, con, req.After, limit)), nil
	}))
}

func (c *call) purge(req *wire.DeadLettersRequest) (*wire.Count, error) {
	return c.removeDeadLetters(fsm.PurgeDeadLetters, req)
}

func (c *call) redrive(req *wire.DeadLettersRequest) (*wire.Count, error) {
	return c.removeDeadLetters(fsm.Redrive, req)
}

func (c *call) removeDeadLetters(cmd fsm.Command[command.DeadLetters, command.CountResult], req *wire.DeadLettersRequest) (*wire.Count, error) {
	if err := check(checkQueue(req.ConsumerKey), validate.Count("positions", len(req.Positions), api.MaxPageRecords)); err != nil {
		return nil, err
	}
	count, err := write(c, cmd, (*command.DeadLetters)(req))
	return (*wire.Count)(count), err
}
