package command

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Commit applies a batch of commits, which must have passed encoded.Batch.Check.
type Commit struct {
	encoded.Batch
	// FullDisk, if set, names a member whose disk is nearly full. The commits that
	// hold records are then refused, and the others go ahead.
	FullDisk string
	Extras   CommitExtras `since:"2,optional"`
	// Compress stores the batch in its compressed form, which a decoded command then holds.
	Compress bool `since:"2"`
}

// CommitExtras is what the proposing node adds to a batch. Most batches have none.
type CommitExtras struct {
	// KeyOwner is the owner of the batch's idempotency keys, if it has any.
	KeyOwner *string `json:"key_owner,omitzero"`
	// Events is set if the commits hold CloudEvents, and nothing else.
	Events bool `json:"events,omitzero"`
	// Offsets asks for the offsets of each commit's records.
	Offsets bool `json:"offsets,omitzero"`
	// Precheck is what the node found when it checked the commits' conditions.
	Precheck *Precheck `json:"survey,omitzero"`
	// Import is set if the batch, which then has one commit, is part of an import.
	Import *ImportStep `json:"import,omitzero"`
	// Produced, if set, divides all the commits into batches of Kafka producers. It needs KeyOwner.
	Produced []encoded.Produced `json:"produced,omitzero"`
}

// Precheck is the result of checking a batch's conditions before proposing it. The
// proposing node searches the history, which may take seconds, so that the replicas
// only have to check the records that came since. A precheck of any earlier state
// leads to the same outcomes.
type Precheck struct {
	// Through is the head of the state that was checked.
	Through api.Position `json:"through"`
	// Topics lists, in order, the IDs of the topics that the conditions named then.
	Topics []uint64 `json:"topics"`
	// Matches lists, in order, the conditions that matched a record or were cut short.
	Matches []ConditionMatch `json:"findings,omitzero"`
	// Thorough is set if each commit had the full work budget.
	Thorough bool `json:"thorough,omitzero"`
}

// Finished reports whether no commit ran out of work.
func (s *Precheck) Finished() bool {
	return s == nil || !slices.ContainsFunc(s.Matches, func(m ConditionMatch) bool { return m.Unfinished })
}

// ConditionMatch is what a precheck found for one condition. After one that is violated
// or unfinished, the commit's remaining conditions were not checked.
type ConditionMatch struct {
	// Commit is an index in the batch, and Condition an index in that commit.
	Commit    int `json:"commit"`
	Condition int `json:"condition"`
	// KeyWritten and Violation are those of a log.ConditionScan.
	KeyWritten bool         `json:"later,omitzero"`
	Violation  api.Position `json:"broken,omitzero"`
	// Unfinished is set if the work budget ran out at this condition.
	Unfinished bool `json:"unfinished,omitzero"`
}

// Import names an import. Each owner has its own names, as with idempotency keys.
type Import struct {
	Topic string `json:"topic"`
	Name  string `json:"import"`
	Owner string `json:"owner,omitzero"`
}

// ImportStep moves an import's progress, which must be at From rows.
type ImportStep struct {
	Import
	From int64          `json:"from,omitzero"`
	To   ImportProgress `json:"to"`
}

// ImportProgress is how much of an import's input is stored.
type ImportProgress struct {
	Rows   int64  `json:"rows"`
	Digest string `json:"digest,omitzero"`
}
