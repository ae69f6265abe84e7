package httpapi

import "time"

const (
	// maxBodiesBytes bounds the buffers of bodies up to maxMediumBodyBytes, and again those of
	// larger ones. A client's combined commits are medium, and so is one record of any size.
	maxBodiesBytes     = 64 << 20
	maxMediumBodyBytes = 2 << 20
	// bodyRoomWait is how long a body waits for room before it is refused.
	bodyRoomWait = 5 * time.Second
	// bodyReservationTime is how long room is kept for the part of a body that has not arrived.
	// While room is short, an upload that brings less than minUploadProgressBytes in that time is
	// refused. Twice the time is below bodyRoomWait, so a body behind stalled ones gets its turn.
	bodyReservationTime    = 2 * time.Second
	minUploadProgressBytes = 64 << 10
	// A body of up to freeBodyBytes is not charged, so that large appends cannot crowd out the
	// heartbeats and commits of consumers.
	freeBodyBytes = 64 << 10
	// A body may pause for bodyIdleTimeout and take bodyTimeout in all, so that a
	// stalled upload gives its memory back.
	bodyIdleTimeout = 30 * time.Second
	bodyTimeout     = 5 * time.Minute
	// writeTimeout is how long a client may take to read one reply, or one page of a stream. It is
	// above api.MaxWait, because in HTTP/2 it also runs between pages.
	writeTimeout = 2 * time.Minute

	// maxRequests bounds the requests in progress. It leaves room beside all the
	// streams and long polls that a node holds open.
	maxRequests = 16_384
	// maxRepliesBytes bounds the records in replies that are being sent. As with
	// bodies, freeReplyBytes of each do not count, which covers a stream's page.
	maxRepliesBytes = 256 << 20
	freeReplyBytes  = 160 << 10
	// replyCopies is how many times a record's bytes are charged: once in binary, and about twice
	// for JSON. A page takes at most 1/pageShare of the remaining budget.
	replyCopies = 3
	pageShare   = 8
	// recordFrameBytes is about what JSON adds to a record.
	recordFrameBytes = 128

	// minCompressedBytes is the smallest reply that is worth compressing.
	minCompressedBytes = 4 << 10

	// maxStreams bounds the open follows and subscriptions.
	maxStreams = 4096
	// A stream holds one page of this size, however far behind its reader is.
	streamPageBytes   = 32 << 10
	streamPageRecords = 256
	// defaultStreamIdle is the pause between progress events. It also bounds how
	// late a stream learns that its node has lost the cluster.
	defaultStreamIdle = 3 * time.Second
	// minStreamIdle keeps an idle stream from spinning.
	minStreamIdle = 50 * time.Millisecond
)
