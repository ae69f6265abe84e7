package logd

import (
	"crypto/tls"
	"fmt"
	"net"
	"strconv"

	"github.com/logd/logd/internal/server/auth"
)

// listenForKafka opens the Kafka port, if there is to be one, and completes KafkaListener and
// KafkaAdvertise. It refuses an exposed address without tokens.
func (cfg *Config) listenForKafka() error {
	address := cfg.KafkaListen
	if cfg.KafkaListener != nil {
		address = cfg.KafkaListener.Addr().String()
	}
	if address == "" {
		if cfg.KafkaAdvertise != "" {
			return fmt.Errorf("logd: the Kafka address %s is advertised, but there is none to listen on", cfg.KafkaAdvertise)
		}
		return nil
	}
	exposed, err := auth.Exposed(address)
	if err != nil {
		return fmt.Errorf("logd: Config.KafkaListen: %w", err)
	}
	if exposed && cfg.AuthFile == "" && !cfg.Insecure {
		return fmt.Errorf("logd: anyone who can reach Kafka address %s could read, write and delete everything; "+
			"set Config.AuthFile, or Insecure on a network that you trust", address)
	}
	if cfg.KafkaListener == nil {
		if cfg.KafkaListener, err = net.Listen("tcp", address); err != nil {
			return fmt.Errorf("listen for Kafka clients: %w", err)
		}
	}
	if cfg.KafkaAdvertise == "" {
		host, _, _ := net.SplitHostPort(address) // Prefer a configured host name: its IP address may change.
		_, port, _ := net.SplitHostPort(cfg.KafkaListener.Addr().String())
		cfg.KafkaAdvertise = net.JoinHostPort(host, port)
	}
	host, port, _ := net.SplitHostPort(cfg.KafkaAdvertise)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("logd: Kafka clients cannot connect to %q; give the host and port at which they reach this node with --kafka-advertise (in Go, Config.KafkaAdvertise)", cfg.KafkaAdvertise)
	}
	if cfg.KafkaTLS != nil {
		cfg.KafkaListener = tls.NewListener(cfg.KafkaListener, cfg.KafkaTLS)
	}
	return nil
}

// KafkaAddr returns the address on which the node listens for Kafka clients, or "" if it does not.
func (n *Node) KafkaAddr() string { return n.kafkaAddr }
