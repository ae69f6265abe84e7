package metrics

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"runtime/pprof"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

const (
	cpuProfile        = "profile"
	defaultCPUSeconds = 30
	maxCPUSeconds     = int(api.MaxWait / time.Second)
)

// profile writes one of Go's profiles. It avoids net/http/pprof, whose import alone would
// add unauthenticated routes to a host program's default mux.
func profile(ctx context.Context, req *wire.ProfileRequest, w io.Writer) error {
	if req.Profile == cpuProfile {
		return profileCPU(ctx, cmp.Or(req.Seconds, defaultCPUSeconds), w)
	}
	p := pprof.Lookup(req.Profile)
	switch {
	case p == nil:
		return validate.Invalid("profile", "%.80q is not a profile, such as %s (CPU), heap, allocs or goroutine", req.Profile, cpuProfile)
	case req.Seconds != 0:
		return validate.Invalid("seconds", "only the CPU profile takes time; to see a change, take this one twice and compare them")
	case req.Debug > 0:
		wire.Announce(w, wire.TextType, -1)
	}
	return p.WriteTo(w, max(req.Debug, 0))
}

func profileCPU(ctx context.Context, seconds int, w io.Writer) error {
	if seconds > maxCPUSeconds {
		return validate.TooLarge("seconds", seconds, maxCPUSeconds, "seconds")
	}
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		return api.ErrOverloaded.Errorf("a CPU profile is being taken already; try again when it is done")
	}
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-ctx.Done():
	}
	if pprof.StopCPUProfile(); ctx.Err() != nil {
		return ctx.Err()
	}
	_, err := data.WriteTo(w)
	return err
}
