package engine

import (
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

// Requests become commands in the engine, and nowhere else. Where the two have the same
// fields, the handler uses a Go conversion, which stops compiling when either gains a
// field. The others are converted here.

func declareCommand(req *wire.DeclareRequest) *command.Declare {
	return &command.Declare{ConsumerKey: req.ConsumerKey, ConsumerSettings: req.ConsumerSettings, Force: req.Force, Handlers: (*command.Handlers)(req.Handlers)}
}

func resetCommand(req *wire.ResetRequest) *command.Reset {
	return &command.Reset{
		ConsumerKey: req.ConsumerKey, To: req.To, Topic: req.Topic, Partition: req.Partition,
		DryRun: req.DryRun, Force: req.Force, Preview: req.Preview,
	}
}

func rebuildCommand(req *wire.RebuildRequest) *command.Rebuild {
	return &command.Rebuild{ConsumerKey: req.ConsumerKey, Version: req.Version, Force: req.Force, EmitAgain: req.EmitAgain}
}

func pollCommand(req *wire.PollRequest) command.Poll {
	return command.Poll{
		ConsumerKey: req.ConsumerKey, Instance: req.Instance, Host: req.Host, Store: req.Store, Version: req.Version,
		LeaseTTL: req.LeaseTTL, Sequence: req.Sequence, Limit: req.Limit, MinBytes: req.MinBytes, MaxBytes: req.MaxBytes, Wait: req.Wait,
		Held: convertAll(req.Held, func(h wire.Held) command.HeldLease { return command.HeldLease(h) }),
	}
}

func passOverCommand(req *wire.PassOverRequest) *command.PassOver {
	return &command.PassOver{
		ConsumerKey: req.ConsumerKey,
		Records:     convertAll(req.Records, func(u wire.Unhandled) command.Unhandled { return command.Unhandled(u) }),
	}
}

// convertAll keeps nil apart from empty, as the stored JSON does.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}
