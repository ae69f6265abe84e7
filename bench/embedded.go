package main

import (
	"errors"
	"runtime"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
)

func embedded(h *harness) (result, error) {
	return comparison{
		unit: "records/s", target: 2.5,
		logd: appends(embedLogd, batchWriters, batchRecords), modes: batchModes(embedPeer),
	}.run(h)
}

// embedLogd returns a cluster without processes.
func embedLogd(h *harness) (*cluster, error) {
	runtime.GC() // The last trial's garbage is not this one's to collect.
	node, err := logd.Open(h.ctx, logd.Config{Dir: h.dir})
	if err != nil {
		return nil, err
	}
	h.cleanup(func() { _ = node.Close() })
	_, err = node.Client().DeclareTopic(h.ctx, topic, api.TopicSettings{})
	return &cluster{h: h, client: node.Client()}, err
}

// embedPeer starts one server, which opens no socket. Unsynced, it acknowledges before
// it even writes, which JetStream allows only without replicas and atomic batches.
func embedPeer(h *harness, synced, atomic bool) (*peer, error) {
	runtime.GC()
	s, err := server.NewServer(&server.Options{JetStream: true, StoreDir: h.dir, SyncAlways: synced, DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	s.Start()
	h.cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(waitTimeout) {
		return nil, errors.New("the embedded JetStream did not start")
	}
	p := &peer{h: h, embedded: s}
	js, err := p.open("")
	if err != nil {
		return nil, err
	}
	cfg := streamConfig(1, jetstream.LimitsPolicy)
	if !synced && !atomic {
		cfg.PersistMode, cfg.AllowAtomicPublish = jetstream.AsyncPersistMode, false
	}
	p.stream, err = js.CreateStream(h.ctx, cfg)
	return p, err
}
