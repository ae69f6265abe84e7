package engine

import (
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/wire"
)

// features returns the cluster's feature version, or 0 once the node has stopped.
func (e *Engine) features() (version int) {
	_ = e.view(func(v *fsm.View) error {
		version = v.Features()
		return nil
	})
	return version
}

// checkFeatures refuses a command that some member may not know.
func (e *Engine) checkFeatures(needed int) error {
	if needed == 0 || e.features() >= needed {
		return nil
	}
	return api.ErrWrongState.Errorf("this needs feature version %d, which the cluster takes up once every member supports it; `logd cluster status` shows which to upgrade", needed)
}

func (e *Engine) runFeatures(supported int) {
	for running := true; running; running = e.sleep(upkeepInterval, nil) {
		e.tendFeatures(supported)
	}
}

// tendFeatures raises the cluster's feature version to what all members support,
// and stops this node if it supports less.
func (e *Engine) tendFeatures(supported int) {
	current := e.features()
	if current > supported {
		e.replica.Fail(fmt.Errorf("the cluster uses feature version %d, and this program supports only %d; run a newer logd on this node", current, supported))
	} else if common, known := e.replica.Features(); known && common > current && e.replica.Leading() {
		if _, _, err := propose(e.running, e, fsm.RaiseFeatures, &common, wire.Once{}); err == nil {
			e.logger.Info("every member is upgraded, so the feature version has risen", "feature_version", common)
		}
	}
}
