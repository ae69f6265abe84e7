// Package compaction removes what a topic no longer needs: a read model's superseded
// records and old tombstones, and the records of an events topic that its retention
// has expired. It is not for use outside logd.
//
// The work is done in bounded steps, each planned from replicated state alone. The
// leader calls [DueTopics] to decide whether to propose a step. Every replica then
// calls [State.Compact], which plans the step again, so all remove the same records.
//
// Package scheduler decides when the leader proposes steps, and how large they are.
// If it cannot keep up with a topic ([IsBehind]), that topic's writers propose steps too.
package compaction
