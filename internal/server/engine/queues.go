package engine

import (
	"cmp"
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

// prospect is what a queue offers a worker in one state.
type prospect struct {
	wire.ReceiveReply
	work, took bool
	subjects   []fsm.Subject
}

func (c *call) prospect(req *command.Receive, taken *fsm.Received) (*prospect, error) {
	return look(c.Engine, of(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*prospect, error) {
		p := &prospect{
			ReceiveReply: wire.ReceiveReply{State: con.State(v.Env), AckTimeout: con.Settings.AckTimeout, History: v.History, Lineage: v.Lineage},
			subjects:     []fsm.Subject{fsm.Consumer(con.Key)},
		}
		if taken != nil && taken.Consumer == con.ID {
			defer c.pagingTurn()()
			p.Deliveries = queue.Fetch(v.Env, con, taken.Deliveries)
		}
		if p.took = taken != nil && len(taken.Deliveries) > 0; p.took {
			return p, nil
		}
		for _, name := range con.Settings.Topics {
			p.subjects = append(p.subjects, fsm.Topic(name))
		}
		// An earlier attempt, whose reply was lost, may have taken records.
		p.work = queue.HasWork(v.Env, con, req) || v.Answered(c.requestID())
		return p, check(con.CheckVersion(req.Version))
	}))
}

// receive proposes only when there is something to take, so that idle workers
// cost no writes.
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
	first, err := c.prospect(req, nil)
	if err != nil || !first.work { // This node may be behind.
		if err = c.replica.Sync(c.ctx); err == nil {
			first, err = c.prospect(req, nil)
		}
	}
	if err != nil {
		c.sight(req.ConsumerKey, req.Instance, req.Version)
		return nil, err
	}

	return await(c, longPoll{subjects: first.subjects, deadline: deadline, every: contactInterval}, func(last bool) (*wire.ReceiveReply, error) {
		c.sight(req.ConsumerKey, req.Instance, req.Version)
		p, err := c.prospect(req, nil)
		for err == nil && p.work {
			var taken *fsm.Received
			if taken, err = writeHere(c, fsm.Receive, req); err == nil {
				p, err = c.prospect(req, taken)
			}
		}
		switch {
		case err != nil:
			return nil, err
		case last || p.took || p.State != first.State:
			return &p.ReceiveReply, nil
		}
		return nil, cmp.Or(c.checkContact(&wire.Freshness{Consistency: api.Connected}), errNotYet)
	})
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
	return query(c, of(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*wire.DeadLetterList, error) {
		if err := v.CheckNotLost("after", req.After); err != nil {
			return nil, err
		}
		defer c.pagingTurn()()
		return new(queue.DeadLetters(v.Env, con, req.After, limit)), nil
	}))
}

func (c *call) purge(req *wire.DeadLettersRequest) (*wire.Count, error) {
	return c.takeDead(fsm.PurgeDeadLetters, req)
}

func (c *call) redrive(req *wire.DeadLettersRequest) (*wire.Count, error) {
	return c.takeDead(fsm.Redrive, req)
}

func (c *call) takeDead(cmd fsm.Command[command.DeadLetters, command.CountResult], req *wire.DeadLettersRequest) (*wire.Count, error) {
	if err := check(checkQueue(req.ConsumerKey), validate.Count("positions", len(req.Positions), api.MaxPageRecords)); err != nil {
		return nil, err
	}
	count, err := done(c, cmd, (*command.DeadLetters)(req))
	return (*wire.Count)(count), err
}
