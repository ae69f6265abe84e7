package kafkaapi

import (
	"time"

	"github.com/logd/logd/api"
)

const (
	maxConnections = 10_000
	// acceptPause follows a failure to accept, such as a lack of file descriptors.
	acceptPause = time.Second

	// maxProduceFrameBytes is Kafka's own default, up to which franz-go fills a request.
	maxProduceFrameBytes = 100 << 20
	// maxFrameBytes bounds every other request. Decoding can make one decodedCopies times as large.
	maxFrameBytes = 2 << 20
	decodedCopies = 32
	// maxFramesBytes bounds the Produce requests in memory, and again the others. A frame of up to
	// freeFrameBytes is not charged.
	maxFramesBytes = 256 << 20
	freeFrameBytes = 16 << 10
	// maxAnonymousFrameBytes is the largest frame that a client may send before its token.
	maxAnonymousFrameBytes = 2 << 10
	// maxQueuedFrames is how far a connection reads ahead of the request that it is answering.
	maxQueuedFrames = 16

	// A Produce request may name maxProduceBatches topics and partitions. Beyond the first
	// freeProduceBatches, each must bring minProduceEntryBytes, which any with a record does.
	maxProduceBatches, freeProduceBatches, minProduceEntryBytes = 100_000, 64, 32
	// A connection answers its Produce requests once they name maxQueuedResults topics and partitions.
	maxQueuedResults = 1024
	// maxBatchBytes bounds a batch once it is decompressed. It is appended in one step.
	maxBatchBytes = api.MaxRequestBytes
	// A batch goes on in another commit after splitBytes, which leaves room for the largest record,
	// or after splitHeaders headers.
	splitBytes, splitHeaders = api.MaxCommitBytes / 2, 100_000
	// combinedBytes is the size up to which batches share one request to the backend.
	combinedBytes = 2 << 20
	// maxConversions bounds the batches that are being decompressed and converted.
	maxConversions = 8
	// maxConvertedBytes bounds the produced records that have been decompressed and await their commit.
	maxConvertedBytes = 256 << 20

	// maxFetchBytes bounds the records of one reply, whatever the client allows.
	maxFetchBytes = 8 << 20
	// maxRepliesBytes bounds the fetched records that are being sent, each of which is in memory
	// replyCopies times. A reply of up to freeReplyBytes is not charged.
	maxRepliesBytes, replyCopies, freeReplyBytes = 256 << 20, 2, 64 << 10
	// maxOtherRepliesBytes bounds the other replies that are being sent.
	maxOtherRepliesBytes = 128 << 20

	// idleTimeout is Kafka's default, and clients close their idle connections sooner.
	idleTimeout = 10 * time.Minute
	// signInTimeout is how long a connection that needs a token may stay without one.
	signInTimeout = 30 * time.Second
	// Each transferStepBytes of a request or a reply may take transferStepTimeout, so that a
	// stalled client gives its memory back.
	transferStepBytes   = 256 << 10
	transferStepTimeout = 15 * time.Second
)
