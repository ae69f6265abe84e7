package wire

import "github.com/logd/logd/internal/protocol/reads"

// The messages, and parts of messages, that the state machine reads or fills in itself.
type (
	Freshness      = reads.Freshness
	Selection      = reads.Selection
	Page           = reads.Page
	Skip           = reads.Skip
	Assignment     = reads.Assignment
	PollReply      = reads.PollReply
	Ancestor       = reads.Ancestor
	Checkpoints    = reads.Checkpoints
	CheckpointRow  = reads.CheckpointRow
	SkippedList    = reads.SkippedList
	Delivery       = reads.Delivery
	DeadLetterList = reads.DeadLetterList
	DeadLetter     = reads.DeadLetter
)
