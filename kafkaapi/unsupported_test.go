package kafkaapi_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
)

// nameOneOfEach gives every list in a request one item.
func nameOneOfEach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				nameOneOfEach(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		nameOneOfEach(v.Index(0))
	}
}

// errorCodes returns the codes in a response, at any depth.
func errorCodes(v reflect.Value) (codes []int16) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" {
				codes = append(codes, int16(value.Int()))
			}
			codes = append(codes, errorCodes(value)...)
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			codes = append(codes, errorCodes(item)...)
		}
	}
	return codes
}

func TestWhatIsUnsupportedGetsKafkasOwnError(t *testing.T) {
	t.Parallel()
	c := dial(t, startNode(t).KafkaAddr())
	c.send(&kmsg.ApiVersionsRequest{Version: 99})
	versions := c.receive(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse)
	if versions.ErrorCode != kerr.UnsupportedVersion.Code || len(versions.ApiKeys) == 0 {
		t.Fatalf("got %+v for a later ApiVersions", versions)
	}
	for key := range int16(kmsg.MaxKey + 1) {
		// The last two have shapes of their own, and only close the connection.
		if kmsg.RequestForKey(key) == nil || slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.ControlledShutdown, kmsg.AlterReplicaLogDirs}, kmsg.Key(key)) {
			continue
		}
		for version := range kmsg.RequestForKey(key).MaxVersion() + 1 {
			if slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
				return k.ApiKey == key && k.MinVersion <= version && version <= k.MaxVersion
			}) {
				continue
			}
			req := kmsg.RequestForKey(key)
			nameOneOfEach(reflect.ValueOf(req).Elem())
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			req.SetVersion(version)
			t.Run(fmt.Sprint(kmsg.NameForKey(key), version), func(t *testing.T) {
				c := dial(t, c.RemoteAddr().String())
				if resp := ask[kmsg.Response](c, req); !slices.Contains(errorCodes(reflect.ValueOf(resp).Elem()), kerr.UnsupportedVersion.Code) {
					t.Errorf("got %+v", resp)
				}
			})
		}
	}

	req := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 3}}}}}
	if got := ask[*kmsg.DeleteRecordsResponse](c, req).Topics[0]; got.Topic != "t" || got.Partitions[0].Partition != 3 {
		t.Errorf("the refusal names %+v", got)
	}
}

func TestATransactionalProducerFailsAtOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	if err := n.kafka(kgo.TransactionalID("a")).BeginTransaction(); !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		t.Errorf("got %v", err)
	}
	req := produceTo("t", 0, recordBatch(nil, "a"))
	req.TransactionID = new("a")
	if got := ask[*kmsg.ProduceResponse](dial(t, n.KafkaAddr()), req).Topics[0].Partitions[0]; got.ErrorCode != kerr.TransactionalIDAuthorizationFailed.Code || n.count("t") != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestTheConsumerProtocolIsAdvertisedAndRefused(t *testing.T) {
	t.Parallel()
	// The client sends only what is advertised.
	resp, err := kmsg.NewPtrConsumerGroupHeartbeatRequest().RequestWith(t.Context(), startNode(t).kafka().SeedBrokers()[0])
	if err != nil || resp.Version != 1 || resp.ErrorCode != kerr.UnsupportedVersion.Code {
		t.Fatalf("got %+v, %v", resp, err)
	}
}
