//go:build !unix

package consume

import (
	"context"
	"os"
)

// awaitRead relies on Windows, where flushing a pipe waits for its reader.
func awaitRead(_ context.Context, pipe *os.File) error { return pipe.Sync() }
