package kafkaapi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logd/logd/api"
)

// maxMessageBytes keeps an error's text within a Kafka string.
const maxMessageBytes = 1000

// kafkaErrors has Kafka's error for each of logd's, as it applies to a topic or a partition.
var kafkaErrors = map[api.Code]*kerr.Error{
	api.ErrInvalid:            kerr.InvalidRequest,
	api.ErrUnauthenticated:    kerr.TopicAuthorizationFailed,
	api.ErrForbidden:          kerr.TopicAuthorizationFailed,
	api.ErrTopicNotFound:      kerr.UnknownTopicOrPartition,
	api.ErrConsumerNotFound:   kerr.GroupIDNotFound,
	api.ErrPositionAhead:      kerr.OffsetOutOfRange,
	api.ErrHistoryMissing:     kerr.OffsetOutOfRange,
	api.ErrTooLarge:           kerr.MessageTooLarge,
	api.ErrWrongState:         kerr.PolicyViolation,
	api.ErrDiskFull:           kerr.KafkaStorageError,
	api.ErrArchiveUnavailable: kerr.KafkaStorageError,
	// Clients retry this one, after they have asked who leads.
	api.ErrUnavailable: kerr.NotLeaderForPartition,
	api.ErrOverloaded:  kerr.NotLeaderForPartition,
	// Only this one tells a client that its write may have happened.
	api.ErrOutcomeUnknown: kerr.RequestTimedOut,
	api.ErrWaitTimeout:    kerr.RequestTimedOut,
	"":                    kerr.RequestTimedOut,
}

// errTransactions refuses a transactional ID with the one error that no client retries.
var errTransactions = refusal(kerr.TransactionalIDAuthorizationFailed, "logd does not support Kafka's transactions; remove transactional.id")

// refusal returns an error for which errorCode gives code.
func refusal(code *kerr.Error, format string, args ...any) error {
	return &kafkaError{code, fmt.Sprintf(format, args...)}
}

type kafkaError struct {
	code   *kerr.Error
	detail string
}

func (e *kafkaError) Error() string { return e.detail }
func (e *kafkaError) Unwrap() error { return e.code }

// errorCode returns Kafka's code for err, which is 0 for nil. Err may be one of logd's, or wrap one
// of kerr's.
func errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if own, ok := errors.AsType[*kerr.Error](err); ok {
		return own.Code
	}
	if own, ok := errors.AsType[*api.Error](err); ok && own.Code == api.ErrConflict && producerErrors[own.Field] != nil {
		return producerErrors[own.Field].Code
	}
	if mapped, ok := kafkaErrors[api.CodeOf(err)]; ok {
		return mapped.Code
	}
	return kerr.UnknownServerError.Code
}

// errorMessage returns the text of err for a response, which is nil for nil.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	return new(strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], ""))
}
