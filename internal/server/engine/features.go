package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/sys/wait"
)

// features returns the format that the cluster uses, according to this node's state. It is
// 0 once the node has stopped.
func (e *Engine) features() int { return peek(e, (*fsm.View).Features) }

// ensureFormat upgrades the cluster to the latest format that every member supports, and
// returns the format in use. It runs before each write, so that no write to a new or fully
// upgraded cluster falls under older rules.
func (e *Engine) ensureFormat(ctx context.Context) (int, error) {
	if e.upToDate.Load() {
		return e.supported, nil
	}
	if err := e.replica.Sync(ctx); err != nil { // This node may not know the latest members or format.
		return 0, err
	}
	if common, known := e.replica.Features(); known && common > e.features() {
		_, index, err := submit(ctx, e, fsm.Upgrade, &common, command.RequestID{})
		if err == nil {
			err = e.replica.WaitApplied(ctx, index)
		}
		if err != nil {
			return 0, api.ErrUnavailable.Errorf("the cluster has yet to take up format %d: %v", common, err)
		}
	}
	current := e.features()
	if current == e.supported {
		e.upToDate.Store(true)
	}
	return current, nil
}

// firstFormatWait bounds the wait for a new cluster's leader to hear from every member.
const firstFormatWait = 3 * time.Second

// awaitFirstFormat is ensureFormat for a cluster that was just created. A majority is enough to
// create it, but only a node that has heard from every member can choose its format.
func (e *Engine) awaitFirstFormat(ctx context.Context) error {
	for deadline := time.Now().Add(firstFormatWait); ; {
		_, known := e.replica.Features()
		if format, err := e.ensureFormat(ctx); err != nil || known || format == e.supported || time.Now().After(deadline) {
			return err
		}
		if err := wait.For(ctx, firstFormatWait/100); err != nil {
			return err
		}
	}
}

// adaptToFormat returns a command's argument in a form that every member can apply, or
// refuses the command.
func adaptToFormat[In, Out any](ctx context.Context, e *Engine, cmd fsm.Command[In, Out], in *In) (*In, error) {
	format, err := e.ensureFormat(ctx)
	if err != nil || format == fsm.Features {
		return in, err
	}
	in, needs := cmd.For(format, in)
	if needs > format {
		return nil, errNeedsFormat(needs)
	}
	return in, nil
}

// requireFormat fails unless the cluster has taken up a format, which it then never leaves.
func (e *Engine) requireFormat(ctx context.Context, needs int) error {
	format, err := e.ensureFormat(ctx)
	if err == nil && needs > format {
		return errNeedsFormat(needs)
	}
	return err
}

func errNeedsFormat(needs int) error {
	return api.ErrWrongState.Errorf("this needs feature version %d, which the cluster takes up once every member supports it; `logd cluster status` shows which to upgrade", needs)
}

// checkFormat ends a rolling upgrade on an idle cluster too, and stops this node if
// the cluster uses a format that it lacks.
func (e *Engine) checkFormat(ctx context.Context) {
	current := e.features()
	if current > e.supported {
		e.replica.Fail(fmt.Errorf("the cluster uses feature version %d, and this program supports only %d; run a newer logd on this node", current, e.supported))
	} else if common, _ := e.replica.Features(); common > current && e.replica.Leading() {
		_, _ = e.ensureFormat(ctx) // The next call tries again.
	}
}
