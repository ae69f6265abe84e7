package kafkaapi

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() { register(0, 4, (*request).initProducerID) }

// producerErrors has Kafka's error for the field of each refusal of an idempotent producer.
var producerErrors = map[string]*kerr.Error{
	encoded.FieldProducer: kerr.UnknownProducerID,
	encoded.FieldEpoch:    kerr.InvalidProducerEpoch,
	encoded.FieldSequence: kerr.OutOfOrderSequenceNumber,
}

// initProducerID gives out a new ID, even to a producer that names its old one, as Kafka does.
func (r *request) initProducerID(req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	resp := &kmsg.InitProducerIDResponse{ProducerID: -1, ProducerEpoch: -1}
	if req.TransactionalID != nil {
		resp.ErrorCode = errorCode(errTransactions)
		return resp, nil
	}
	switch producer, err := wire.KafkaNewProducer.Call(r.ctx, r.backend, &wire.Empty{}); {
	case err == nil:
		resp.ProducerID, resp.ProducerEpoch = producer.ID, 0
	case errors.Is(err, api.ErrForbidden), errors.Is(err, api.ErrUnauthenticated):
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	case errors.Is(err, api.ErrWrongState): // A member is of a release without producers.
		resp.ErrorCode = errorCode(err)
	default: // Every client retries this one.
		resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
	}
	return resp, nil
}
