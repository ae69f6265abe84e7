package engine

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/liveness"
)

// checkLeased checks the key of a consumer whose instances hold leases.
func checkLeased(key api.ConsumerKey) *api.Error {
	if key.Type == api.Queue {
		return validate.Invalid("type", "a queue has no leases; its workers use receive, ack, nack and extend")
	}
	return consumers.CheckKey(key)
}

// noteInstance makes a consumer's report show an instance that is not a member, unless it
// does already. Errors are ignored, because the instance will ask again.
func (c *call) noteInstance(key api.ConsumerKey, instance string, version int) {
	needed := peek(c.Engine, func(v *fsm.View) bool {
		con, missing := v.Consumers.Find(key)
		return missing == nil && v.Uses(2) && con.ShouldNoteNonMember(v.Now.Add(v.Age), instance, version)
	})
	if needed {
		_, _, _ = propose(c.ctx, c.Engine, withScope(c, fsm.NoteInstance), &command.NoteInstance{ConsumerKey: key, Instance: instance, Version: version}, command.RequestID{})
	}
}

// assignment returns an instance's leases, as the reply to a write.
func (c *call) assignment(key api.ConsumerKey, instance string) (*wire.Assignment, error) {
	return readAfterWrite(c, ofVersion(key, consumers.ByInstance(instance), func(v *fsm.View, con *consumers.Consumer) (*wire.Assignment, error) {
		return new(con.Assignment(v.Env, con.InstanceNamed(instance))), nil
	}))
}

func checkHolder(key api.ConsumerKey, instance string, leases []api.Lease) *api.Error {
	return cmp.Or(checkLeased(key), consumers.CheckInstance(instance), validate.Count("leases", len(leases), validate.MaxConsumerPartitions))
}

func (c *call) heartbeat(req *wire.HeartbeatRequest) (*wire.Assignment, error) {
	if err := check(checkHolder(req.ConsumerKey, req.Instance, req.Leases), validate.Wait(req.Wait)); err != nil {
		return nil, err
	}
	wait := newLongPoll(req.Wait)
	if err := c.renewInstance(req); err != nil {
		return nil, err
	}
	err := c.view(func(v *fsm.View) error {
		con, err := v.Consumers.Resolve(req.ConsumerKey, consumers.ByInstance(req.Instance))
		if err == nil {
			wait.subjects = []fsm.Subject{fsm.Assignments(con.ID)}
			_, err = con.CheckHolder(v.Env, req.Instance, req.Leases)
		}
		return check(err)
	})
	if err != nil {
		return nil, err
	}
	return awaitView(c, wait, func(v *fsm.View, last bool) (*wire.Assignment, error) {
		con, err := v.Consumers.Resolve(req.ConsumerKey, consumers.ByInstance(req.Instance))
		if err != nil {
			return nil, err
		}
		in, err := con.Member(req.Instance)
		if err != nil {
			return nil, err
		}
		if last || con.Stamp(v.Env, in) != req.Stamp {
			return new(con.Assignment(v.Env, in)), nil
		}
		return nil, errNotYet
	})
}

// renewInstance renews a heartbeat's instance, if it is a member.
func (c *call) renewInstance(req *wire.HeartbeatRequest) error {
	format, err := c.ensureFormat(c.ctx)
	switch {
	case err != nil:
	case format < 2:
		_, err = writeAndWait(c, fsm.Heartbeat, &command.Heartbeat{ConsumerKey: req.ConsumerKey, Instance: req.Instance, Leases: req.Leases})
	default:
		_, err = renew.ask(c.ctx, c.Engine, &renewQuestion{Instances: []liveness.Name{{ConsumerKey: req.ConsumerKey, Instance: req.Instance}}, Scope: c.Scope})
	}
	return err
}

func (c *call) release(req *wire.ReleaseRequest) (*wire.Assignment, error) {
	if err := checkHolder(req.ConsumerKey, req.Instance, req.Leases); err != nil {
		return nil, err
	}
	if _, err := writeAndWait(c, fsm.Release, (*command.Release)(req)); err != nil {
		return nil, err
	}
	return c.assignment(req.ConsumerKey, req.Instance)
}

func (c *call) leave(req *wire.LeaveRequest) (*wire.Empty, error) {
	if err := checkHolder(req.ConsumerKey, req.Instance, nil); err != nil {
		return nil, err
	}
	if format, err := c.ensureFormat(c.ctx); err != nil {
		return nil, err
	} else if format < 2 {
		return writeEmpty(c, fsm.Leave, (*command.Leave)(req))
	}
	out, err := admitLeave.ask(c.ctx, c.Engine, &leaveQuestion{Leave: command.Leave(*req), Scope: c.Scope})
	return (*wire.Empty)(out), err
}

func (c *call) fail(req *wire.FailRequest) (*wire.Assignment, error) {
	fail := command.Fail(*req)
	fail.Error = consumers.TrimError(req.Error)
	if err := check(checkLeased(req.ConsumerKey), consumers.CheckFail(&fail)); err != nil {
		return nil, err
	}
	failed, err := writeAndWait(c, fsm.Fail, &fail)
	if err != nil {
		return nil, err
	}
	return c.assignment(req.ConsumerKey, failed.Instance)
}

func (c *call) align(req *wire.AlignRequest) (*wire.AlignReply, error) {
	if err := check(checkLeased(req.ConsumerKey), validate.Text("history", req.History, api.MaxNameBytes)); err != nil {
		return nil, err
	}
	row, err := write(c, fsm.Align, (*command.Align)(req))
	return (*wire.AlignReply)(row), err
}

func (c *call) cleared(req *wire.ClearedRequest) (*wire.Empty, error) {
	trimmed := command.Cleared(*req)
	trimmed.Error = consumers.TrimError(req.Error)
	return writeEmpty(c, fsm.Cleared, &trimmed, checkHolder(req.ConsumerKey, req.Instance, nil))
}

func (c *call) passOver(in *wire.PassOverRequest) (*wire.Empty, error) {
	req := passOverCommand(in)
	return writeIfSupported(c, fsm.PassOver, req, checkLeased(req.ConsumerKey), consumers.CheckPassOver(req))
}

func (c *call) consult(req *wire.ConsultRequest) (*wire.Empty, error) {
	var problem *api.Error
	if req.Type != api.Projection {
		problem = validate.Invalid("type", "only a projection is rebuilt, so a %s need not say what it reads", req.Type)
	} else if req.Topic != "" {
		problem = validate.Name("topic", req.Topic)
	}
	return writeIfSupported(c, fsm.Consult, (*command.Consult)(req), consumers.CheckKey(req.ConsumerKey), problem)
}

// writeIfSupported applies a command that needs format 2. During a rolling upgrade it does
// nothing, so that the instances of upgraded programs keep working.
func writeIfSupported[In any](c *call, cmd fsm.Command[In, command.None], in *In, checks ...*api.Error) (*wire.Empty, error) {
	if err := check(checks...); err != nil {
		return nil, err
	}
	if format, err := c.ensureFormat(c.ctx); err != nil || format < 2 {
		return &wire.Empty{}, err
	}
	return writeEmpty(c, cmd, in)
}
