// Command orders is a small order service on logd. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"

	"github.com/logd/logd"
	"github.com/logd/logd/client"
)

type config struct {
	dir string
	// cluster has the addresses of logd's nodes. Without any, a node is embedded.
	cluster []string
	// payWithin is how long an order waits for its payment.
	payWithin time.Duration
}

func main() {
	var cfg config
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.StringVar(&cfg.dir, "data", "orders-data", "the `directory` for this instance's files")
	flag.DurationVar(&cfg.payWithin, "pay-within", 15*time.Minute, "how long an order waits for its payment")
	flag.Func("cluster", "the `addresses` of a logd cluster, with commas between (default: embed a node)", func(addrs string) error {
		cfg.cluster = strings.Split(addrs, ",")
		return nil
	})
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *listen)
	if err == nil {
		err = run(ctx, cfg, listener)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then finishes the requests in progress.
func run(ctx context.Context, cfg config, listener net.Listener) (err error) {
	defer listener.Close()
	c, closeLog, err := openLog(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLog()) }()
	s, err := newService(ctx, c, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	// The consumers stop after the server, since a request may be waiting for one.
	consuming, stopConsuming := context.WithCancel(context.WithoutCancel(ctx))
	defer stopConsuming()
	server := &http.Server{Handler: s.handler(), ReadTimeout: requestTimeout}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return client.Run(consuming, s.consumers...) })
	group.Go(func() error {
		s.ledger.outbox.Relay(ctx, c)
		return nil
	})
	group.Go(func() error {
		slog.Info("serving", "url", "http://"+listener.Addr().String())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		defer stopConsuming()
		shutdownCtx, cancel := context.WithTimeout(consuming, requestTimeout+time.Second)
		defer cancel()
		return server.Shutdown(shutdownCtx)
	})
	return group.Wait()
}

// openLog is the only code that knows whether logd is embedded.
func openLog(ctx context.Context, cfg config) (_ *client.Client, closeLog func() error, _ error) {
	// This provider records what caused each event, for the console. Your own would add spans.
	tracing := noop.NewTracerProvider()
	if len(cfg.cluster) > 0 {
		c, err := client.Connect(client.Config{Addrs: cfg.cluster, Token: os.Getenv("LOGD_TOKEN"), TracerProvider: tracing})
		if err != nil {
			return nil, nil, err
		}
		return c, c.Close, nil
	}
	node, err := logd.Open(ctx, logd.Config{Dir: filepath.Join(cfg.dir, "logd"), TracerProvider: tracing})
	if err != nil {
		return nil, nil, err
	}
	return node.Client(), node.Close, nil
}
