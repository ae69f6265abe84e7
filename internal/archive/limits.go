package archive

import "github.com/logd/logd/internal/cluster/entrycodec"

const (
	// fullObjectBytes is the size at which a log object takes no more entries.
	fullObjectBytes = 8 << 20
	// MaxObjectBytes bounds every object but a base.
	MaxObjectBytes = fullObjectBytes + 2*entrycodec.MaxCommandBytes
)
