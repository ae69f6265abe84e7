package engine

import (
	"cmp"
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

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

// handlers has the function that answers each operation.
var handlers = func() map[*wire.Op]handler {
	t := map[*wire.Op]handler{}
	handle(t, wire.PutTopic, (*call).putTopic)
	handle(t, wire.GetTopic, (*call).getTopic)
	handle(t, wire.ListTopics, (*call).listTopics)
	handle(t, wire.PreviewTopicDeletion, (*call).previewTopicDeletion)
	handle(t, wire.DeleteTopic, (*call).deleteTopic)
	handle(t, wire.CompactTopic, (*call).compactTopic)
	handle(t, wire.Erase, (*call).erase)
	handle(t, wire.Commit, (*call).commit)
	handle(t, wire.ImportRecords, (*call).importRecords)
	handle(t, wire.ListImports, (*call).listImports)
	handle(t, wire.EndImport, (*call).endImport)
	handle(t, wire.GetReceipt, (*call).getReceipt)

	handle(t, wire.PutSchedule, (*call).putSchedule)
	handle(t, wire.CancelSchedule, (*call).cancelSchedule)
	handle(t, wire.GetSchedule, (*call).getSchedule)
	handle(t, wire.ListSchedules, (*call).listSchedules)

	handle(t, wire.Read, (*call).readTopic)
	handle(t, wire.ReadAll, (*call).readAll)
	handle(t, wire.GetRecord, (*call).getRecord)
	handle(t, wire.Seek, (*call).seek)
	handle(t, wire.Latest, (*call).latest)
	handle(t, wire.Lookup, (*call).lookup)
	handle(t, wire.State, (*call).state)
	handle(t, wire.GetKeySnapshot, (*call).getKeySnapshot)
	handle(t, wire.PutKeySnapshot, (*call).putKeySnapshot)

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
	handle(t, wire.KeepAlive, (*call).keepAlive)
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
	handle(t, wire.GetArchive, (*call).getArchive)
	handle(t, wire.SyncArchive, (*call).syncArchive)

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

// check returns the first refusal as an error, or nil. A nil *api.Error would not be one.
func check(refusals ...*api.Error) error {
	if err := cmp.Or(refusals...); err != nil {
		return err
	}
	return nil
}

// required refuses a field that was not given.
func required(field string, given bool) *api.Error {
	if !given {
		return validate.Invalid(field, "it is needed")
	}
	return nil
}
