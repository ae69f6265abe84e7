package engine

import (
	"cmp"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// ofConsumer turns a read of one consumer into a read of a view.
func ofConsumer[Out any](key api.ConsumerKey, read func(*fsm.View, *consumers.Consumer) (*Out, error)) func(*fsm.View) (*Out, error) {
	return ofVersion(key, consumers.ByVersion(0), read)
}

// ofVersion is ofConsumer for an instance's request, which may be for a projection's old
// version.
func ofVersion[Out any](key api.ConsumerKey, route consumers.VersionSelector, read func(*fsm.View, *consumers.Consumer) (*Out, error)) func(*fsm.View) (*Out, error) {
	return func(v *fsm.View) (*Out, error) {
		con, err := v.Consumers.Resolve(key, route)
		if err != nil {
			return nil, err
		}
		return read(v, con)
	}
}

func (e *Engine) report(v *fsm.View, con *consumers.Consumer) (*api.Report, error) {
	v.Time = clock(v).UnixMilli() // Records age while the cluster is idle, too.
	report := con.Report(v.Env, func(err error) {
		e.logger.Error("cannot read a figure for a report", "consumer", con.Key.String(), "error", err)
	})
	v.Consumers.DescribeVersions(v.Env, con, &report)
	return &report, nil
}

// writeAndReport applies an operator's command, and returns the consumer's report.
func writeAndReport[In, Out any](c *call, key api.ConsumerKey, cmd fsm.Command[In, Out], in *In, checks ...*api.Error) (*api.Report, error) {
	if err := check(consumers.CheckKey(key), cmp.Or(checks...)); err != nil {
		return nil, err
	}
	if _, err := writeAndWait(c, cmd, in); err != nil {
		return nil, err
	}
	return readAfterWrite(c, ofConsumer(key, c.report))
}

func (c *call) declare(in *wire.DeclareRequest) (*wire.DeclareReply, error) {
	req := declareCommand(in)
	err := check(consumers.CheckKey(req.ConsumerKey), consumers.CheckSettings(req.Type, &req.ConsumerSettings), consumers.CheckHandlers(req.Type, req.Handlers))
	if err == nil && req.Type == api.Saga {
		err = c.requireFormat(c.ctx, 2)
	}
	if err != nil {
		return nil, err
	}
	put, err := writeAndWait(c, fsm.Declare, req)
	if err != nil {
		return nil, err
	}
	report, err := readAfterWrite(c, ofVersion(req.ConsumerKey, consumers.ByVersion(req.Version), c.report))
	if err != nil {
		return nil, err
	}
	return &wire.DeclareReply{Report: *report, Created: put.Created}, nil
}

func (c *call) getConsumer(key *api.ConsumerKey) (*api.Report, error) {
	if err := consumers.CheckKey(*key); err != nil {
		return nil, err
	}
	return query(c, ofConsumer(*key, c.report))
}

func (c *call) listConsumers(*wire.Empty) (*wire.ConsumerList, error) {
	return query(c, func(v *fsm.View) (*wire.ConsumerList, error) {
		out := new(wire.ConsumerList)
		for con := range v.Consumers.All() {
			report, _ := c.report(v, con)
			out.Consumers = append(out.Consumers, *report)
		}
		return out, nil
	})
}

func (c *call) listInstances(*wire.Empty) (*wire.InstanceList, error) {
	return query(c, func(v *fsm.View) (*wire.InstanceList, error) {
		return &wire.InstanceList{Instances: v.Consumers.Instances(v.Env)}, nil
	})
}

func (c *call) deleteConsumer(key *api.ConsumerKey) (*wire.Empty, error) {
	return writeEmpty(c, fsm.DeleteConsumer, key, consumers.CheckKey(*key))
}

func (c *call) pause(req *wire.PauseRequest) (*api.Report, error) {
	key := req.ConsumerKey
	report, err := writeAndReport(c, key, fsm.Pause, &key, validate.Wait(req.Wait))
	if err != nil || req.Wait == 0 {
		return report, err
	}
	return maskReadError(await(c, newLongPoll(req.Wait, fsm.Consumer(key)), func(last bool) (*api.Report, error) {
		return readLocal(c.Engine, ofConsumer(key, func(v *fsm.View, con *consumers.Consumer) (*api.Report, error) {
			switch {
			case con.Drained() && v.Consumers.VisibleVersion(con).Drained() || !con.Paused:
				return c.report(v, con)
			case last:
				return nil, api.ErrWaitTimeout.Errorf("%s is paused, but some of its instances still have records in hand", key)
			}
			return nil, errNotYet
		}))
	}))
}

func (c *call) resume(key *api.ConsumerKey) (*api.Report, error) {
	return writeAndReport(c, *key, fsm.Resume, key)
}

func (c *call) resumePastPoison(req *wire.PastPoisonRequest) (*api.Report, error) {
	return writeAndReport(c, req.ConsumerKey, fsm.ResumePastPoison, (*command.ResumePastPoison)(req), required("position", req.Position != 0))
}

func (c *call) resumePastGap(key *api.ConsumerKey) (*api.Report, error) {
	return writeAndReport(c, *key, fsm.ResumePastGap, key)
}

func (c *call) rebuild(in *wire.RebuildRequest) (*api.Report, error) {
	req := rebuildCommand(in)
	return writeAndReport(c, req.ConsumerKey, fsm.Rebuild, req, consumers.CheckRebuild(req))
}

func (c *call) wait(req *wire.WaitRequest) (*wire.WaitReply, error) {
	if err := check(consumers.CheckKey(req.ConsumerKey), validate.Wait(req.Wait)); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(cmp.Or(req.Wait, validate.DefaultWait))
	if err := c.replica.Sync(c.ctx); err != nil {
		return nil, err
	}
	return c.awaitApplied(req, deadline)
}

func checkList(req *wire.ListRequest) (limit int, err error) {
	return cmp.Or(req.Limit, validate.DefaultPageRecords), check(consumers.CheckKey(req.ConsumerKey), validate.Count("limit", req.Limit, api.MaxPageRecords))
}

func (c *call) skipped(req *wire.ListRequest) (*wire.SkippedList, error) {
	limit, err := checkList(req)
	if err != nil {
		return nil, err
	}
	return query(c, ofConsumer(req.ConsumerKey, func(v *fsm.View, con *consumers.Consumer) (*wire.SkippedList, error) {
		if err := v.CheckNotLost("after", req.After); err != nil {
			return nil, err
		}
		return new(con.Skipped(v.Env, req.After, limit)), nil
	}))
}
