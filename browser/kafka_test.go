package browser

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/protocol/kafkagroups"
	"github.com/logd/logd/internal/testkit"
)

func TestKafkaGroupsShowTheirLagAndOfferOnlyWhatTheyCanDo(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	n := start(t, logd.Config{KafkaListener: listener}, nil)
	n.CreateTopic("orders", `{"partitions": 1}`)
	n.orders(1, 10)
	c := testkit.Must(kgo.NewClient(kgo.SeedBrokers(listener.Addr().String())))
	defer c.Close()
	testkit.Must(c.Request(t.Context(), &kmsg.OffsetCommitRequest{
		Group: "<b>billing</b>", Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 3}}}},
	}))
	testkit.Must(c.Request(t.Context(), &kmsg.JoinGroupRequest{ // This group names no topic.
		Group: "workers", InstanceID: new("a"), SessionTimeoutMillis: 600_000, ProtocolType: "connect", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
	}))

	p := open(t, n.URL, "#/consumers")
	p.sees("main", "b_billing_b_", "workers")
	p.press("workers")
	p.sees("main", "Group workers has 1 member", "127.0.0.1")

	p = open(t, n.URL, "#/consumers/kafka/"+kafkagroups.Named("<b>billing</b>").Name)
	p.sees("header.page", "Group <b>billing</b> has 0 members", "Reads orders")
	p.sees("main", "Pending 7")
	p.until("document.querySelectorAll('header.page button').length", "1") // It cannot be paused.
	p.press("Reset…")
	p.press("Preview")
	p.sees("dialog", "3 records would be delivered again")
}
