// Package importer stores a file or a pipe in a topic, for "logd append". Call [Open],
// then [Import.Run] or [Import.DryRun], and then [Import.Close].
//
// Records are read ahead (backlog.go) and stored one batch at a time (commit.go). Each
// commit also records the import's progress in the cluster, so that a later run can resume
// it (resume.go). After a failure, report.go says what is stored and how to continue.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Config describes an import.
type Config struct {
	Topic string
	// File is the input's path, or "-" for Stdin.
	File  string
	Input input.Options
	// Create, Again and Unsure are the flags of those names.
	Create, Again bool
	Unsure        unsureCommit
	// Command is the command line without --skip, --again and --unsure. A failure prints it
	// with the flags that resume the import.
	Command string

	Stdin io.Reader
	// Stderr gets notes and the progress bar.
	Stderr io.Writer
}

// PrintFunc prints a result as JSON, or else as what text writes.
type PrintFunc func(result any, text func(io.Writer)) error

// Import is an open input, and the state of storing it.
type Import struct {
	cfg      Config
	in       *source
	appender appender
}

// Open opens the input, which needs no server. The caller closes the import.
func Open(ctx context.Context, cfg Config) (_ *Import, err error) {
	if err := validate.Name("topic", cfg.Topic); err != nil {
		return nil, exit.Usage(err)
	}
	im := &Import{cfg: cfg, appender: appender{unsure: cfg.Unsure, summary: summary{Topic: cfg.Topic, Skip: cfg.Input.Skip}}}
	cfg.Input.Skipped = func(r input.Record) { im.appender.consumed = im.appender.consumed.with(r) }
	if im.in, err = openSource(ctx, cfg); err != nil {
		return nil, err
	}
	return im, nil
}

// Close closes the input.
func (im *Import) Close() { im.in.close() }

// Run stores the input through c, and prints the result. backend is c's connection.
func (im *Import) Run(ctx context.Context, c *client.Client, backend wire.Backend, printResult PrintFunc) error {
	// Neither a closed terminal nor a second interrupt may skip the report.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	a, in := &im.appender, im.in
	a.client, a.backend = c, backend
	a.resumer = resumer{baseName: filepath.Base(in.name), isFile: in.size > 0, again: im.cfg.Again, note: in.note}
	if err := im.cfg.prepareTopic(ctx, a); err != nil {
		return err
	}
	in.showProgress()
	err := a.run(ctx, in.reader)
	in.close()
	if err := a.report(im.cfg, printResult, in.name, err); err != nil {
		return err
	}
	// Mark the import finished last, so that a run which dies before it reports success
	// can be repeated without storing anything twice.
	graceful, cancel := rpc.WithGracePeriod(ctx, commitGrace)
	defer cancel()
	if err := a.markFinished(graceful); err != nil {
		output.Linef(im.cfg.Stderr, "The import could not be marked as finished, so to store this input once more you may need --again: %v", err)
	}
	return nil
}

// prepareTopic checks, and perhaps creates, the topic before any input is read, so that a
// mistake is reported at once even if the input is slow.
func (cfg *Config) prepareTopic(ctx context.Context, a *appender) error {
	topic, err := a.client.Topic(ctx, a.Topic)
	if errors.Is(err, api.ErrTopicNotFound) {
		if !cfg.Create {
			return fmt.Errorf("%w; add --create to create it", api.ErrTopicNotFound.Errorf("there is no topic %q", a.Topic))
		}
		topic, err = a.client.DeclareTopic(ctx, a.Topic, api.TopicSettings{})
	}
	switch {
	case errors.Is(err, api.ErrForbidden) && !cfg.Create:
		return nil // The token may be allowed to write to the topic, but not to describe it.
	case err == nil && topic.Kind == api.ReadModel && cfg.Input.Key == "" && !cfg.Input.Records:
		return exit.Usage(fmt.Errorf("%q is a read-model topic, whose records need a key; name its field with --key", a.Topic))
	}
	a.after = topic.HighWaterMark
	return err
}

// DryRun prints the records as NDJSON, and stores nothing.
func (im *Import) DryRun(ctx context.Context, out io.Writer) error {
	in := im.in
	terminal := output.IsTerminal(out)
	for batches := readAhead(ctx, in.reader); ; {
		batch, err := batches.take(1, maxBatchRecords)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", in.name, err)
		}
		var lines []byte
		for _, record := range batch {
			if lines, err = output.AppendJSONLine(lines, record.Draft, terminal); err != nil {
				return err
			}
		}
		if _, err := out.Write(lines); err != nil {
			return err
		}
	}
}
