//go:build !unix

package consume

import (
	"context"
	"os"
)

// waitUntilRead relies on Windows, where flushing a pipe waits for its reader.
func waitUntilRead(_ context.Context, pipe *os.File) error { return pipe.Sync() }
