package openapi

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

var tags = []object{
	{"name": "topics", "description": "Topics and their settings."},
	{"name": "records", "description": "Writing, reading and following the log."},
	{"name": "consumers", "description": "Declaring and operating projections, routes, groups and queues."},
	{"name": "instances", "description": "What a consumer's processes call. Poll and commit, in a loop, are enough."},
	{"name": "queues", "description": "What a queue's workers call, and its dead letters."},
	{"name": "cluster", "description": "Membership, health and backups."},
	{"name": "tokens", "description": "Bearer tokens."},
}

// note holds what the document says about an operation beyond its entry in the table.
type note struct {
	tag, text string
	// codes lists the error codes that do not follow from its path, right and retry rule.
	codes []api.Code
	// headers are the request headers that it reads.
	headers []string
	// downloads are the media types of a wire.Stream.
	downloads []string
	// anyToken says that any valid token may call it, whatever its rights.
	anyToken bool
}

func about(tag, text string, codes ...api.Code) note { return note{tag: tag, text: text, codes: codes} }

func (n note) reads(headers ...string) note {
	n.headers = headers
	return n
}

func (n note) sends(mediaTypes ...string) note {
	n.downloads = mediaTypes
	return n
}

func (n note) forAnyToken() note {
	n.anyToken = true
	return n
}

var headers = map[string]string{
	"Idempotency-Key": "Makes a repeat of the same content within 24 hours, under the same token name, return the first result. At most 256 bytes.",
	"traceparent":     "W3C trace context, which is stored in the headers of each record that has none. A malformed one is ignored.",
	"tracestate":      "Is stored with traceparent.",
	"Last-Event-ID":   "The cursor to resume from. It wins over the start in the URL.",
}

var notes = map[string]note{
	"put-topic":     about("topics", "Settings that are left out keep their values. If nothing changes, the read or the append right is enough."),
	"get-topic":     about("topics", "Gives its settings, its size and its slowest consumers."),
	"list-topics":   about("topics", "They are sorted by name. A token sees only its own."),
	"delete-topic":  about("topics", "This cannot be undone. Its dead letters go with it, and consumers that read it have a gap.", api.ErrWrongState, api.ErrConflict),
	"compact-topic": about("topics", "It answers once compaction and retention have reached the head."),
	"erase": about("topics", "This cannot be undone. It answers once no read or new backup gives back the key's records, dead letters, schedules or snapshots. "+
		"A tombstone of type logd.erased stays, and so do the records after it.", api.ErrWrongState, api.ErrWaitTimeout),

	"preview-topic-deletion": about("topics", "It changes nothing. Pass the confirm field of the reply with the deletion.", api.ErrWrongState),

	"append": about("records", "Takes one record, a list of them or NDJSON, as one commit. It also takes CloudEvents 1.0 in structured and batch mode, "+
		"and in binary mode, where the ce- headers describe the event and the body is its data. An event that the topic has stored in the last 24 hours is left out.", api.ErrIdempotencyMismatch, api.ErrWrongState).reads("Idempotency-Key", "traceparent", "tracestate"),
	"commit": about("records", "All of it happens, at consecutive positions, or none. Records and schedules need the append right, conditions read, and checkpoints and acks consume.",
		api.ErrPositionAhead, api.ErrTopicNotFound, api.ErrConsumerNotFound, api.ErrConflict, api.ErrFenced, api.ErrCheckpointMoved,
		api.ErrWrongState, api.ErrIdempotencyMismatch, api.ErrHistoryMissing).reads("Idempotency-Key", "traceparent", "tracestate").forAnyToken(),
	"import-records": about("records", "The records and the import's progress are one commit, so a sender that was killed can resume without storing a record twice.",
		api.ErrConflict, api.ErrIdempotencyMismatch, api.ErrWrongState),
	"put-schedule": about("records", "The record is appended exactly once, at or soon after its time. This replaces a pending schedule of the name. "+
		"Without an Idempotency-Key, a repeat that arrives after the record was appended schedules it again.",
		api.ErrIdempotencyMismatch, api.ErrWrongState).reads("Idempotency-Key", "traceparent", "tracestate"),
	"cancel-schedule": about("records", "It succeeds whether or not the schedule was pending.", api.ErrWrongState),
	"get-schedule":    about("records", "A schedule that has fired or was cancelled is not found.", api.ErrKeyNotFound),
	"list-schedules":  about("records", "A page also ends once it holds 1 MiB."),
	"list-imports":    about("records", "Gives the first 100 whose names begin with this one.", api.ErrWrongState),
	"end-import":      about("records", "Its records stay. An import's progress is kept until this call, or until the topic is deleted.", api.ErrWrongState),

	"get-key-snapshot": about("records", "Go on by reading the key from the snapshot's position. If the first record is not at that position, discard the snapshot.", api.ErrWrongState),
	"put-key-snapshot": about("records", "It belongs to the key of the record at its position, and replaces an earlier one of its version. A name keeps two versions for each key. "+
		"Snapshots go with an erasure of their key, and a topic keeps none once retention has removed a record.", api.ErrRecordNotFound, api.ErrWrongState),
	"get-receipt": about("records", "Gives the result of the commit that was made under a key in the last 24 hours, by a token of the caller's name.", api.ErrKeyNotFound),
	"read": about("records", "Give at most one of after, from, since, start and cursor. A page may be empty and still advance: continue with its cursor.",
		api.ErrHistoryMissing, api.ErrHistoryDiverged),
	"read-all": about("records", "Like a read of one topic, over several or all, in position order.",
		api.ErrTopicNotFound, api.ErrHistoryMissing, api.ErrHistoryDiverged),
	"get-record": about("records", "The position must be one of this topic's.", api.ErrRecordNotFound, api.ErrHistoryMissing),
	"seek":       about("records", "Gives each partition's earliest record at or after the time."),
	"latest": about("records", "If the key has no record, or its latest is a tombstone, the error has the head, for use in a condition.",
		api.ErrKeyNotFound, api.ErrHistoryMissing),
	"lookup": about("records", "Keys without a record are left out. If the page fills first, ask again for the keys beyond answered.", api.ErrHistoryMissing),
	"state": about("records", "Gives the live records of a read-model topic. For the next page, pass the last key as after_key and head as until.",
		api.ErrHistoryMissing),
	"follow": about("records", "Sends history and then live records, with no gap or repeat. Resume on any node with the last cursor.",
		api.ErrPositionAhead, api.ErrHistoryMissing, api.ErrHistoryDiverged, api.ErrWaitTimeout).reads("Last-Event-ID"),
	"follow-all": about("records", "Like following one topic, over several or all, in position order.",
		api.ErrTopicNotFound, api.ErrPositionAhead, api.ErrHistoryMissing, api.ErrHistoryDiverged, api.ErrWaitTimeout).reads("Last-Event-ID"),
	"subscribe": about("records", "Sends only what is appended while it is open. A subscriber that falls far behind jumps to the head."),

	"declare": about("consumers", "It is harmless to repeat. Settings that are left out keep their values.",
		api.ErrTopicNotFound, api.ErrPositionAhead, api.ErrSuperseded, api.ErrWrongState, api.ErrHistoryMissing),
	"get-consumer":       about("consumers", "Gives its state, its lag, and who owns each partition."),
	"list-consumers":     about("consumers", "They are sorted by type, then name. A token sees only those of its topics."),
	"list-instances":     about("consumers", "Gives the processes that run consumers, with their partitions."),
	"delete-consumer":    about("consumers", "Its checkpoints go with it. Running instances are idle until it is declared again."),
	"pause":              about("consumers", "The consumer stops at the next record.", api.ErrWrongState, api.ErrWaitTimeout),
	"resume":             about("consumers", "A halt on a gap is ended by resume-past-gap instead.", api.ErrWrongState),
	"resume-past-poison": about("consumers", "The record is counted as undelivered, and listed under skipped.", api.ErrWrongState),
	"resume-past-gap":    about("consumers", "The records are counted as undelivered, and listed under missing_history.", api.ErrWrongState),
	"reset": about("consumers", "It works while instances run, and fences the pages that they are handling. A group needs only the consume right.",
		api.ErrConflict, api.ErrTopicNotFound, api.ErrPositionAhead, api.ErrWrongState, api.ErrHistoryMissing),
	"rebuild": about("consumers", "Its tables are rebuilt in hidden copies, which then replace them all at once. With a version, it can roll back any type of consumer.",
		api.ErrTopicNotFound, api.ErrWrongState, api.ErrHistoryMissing),
	"wait": about("consumers", "Use it to read your own write in a projection. It fails at once if the consumer is paused or halted before the position.",
		api.ErrPositionAhead, api.ErrWrongState, api.ErrWaitTimeout),
	"skipped": about("consumers", "Gives the records that the consumer passed without applying, by position."),

	"poll": about("instances", "Handle the records, then send the leases back as a commit's checkpoints. "+
		"A poll resumes from the checkpoints, and releases the instance's revoking leases.", api.ErrPositionAhead, api.ErrSuperseded, api.ErrWrongState),
	"heartbeat":  about("instances", "It keeps the leases alive while a page takes a long time.", api.ErrFenced),
	"keep-alive": about("instances", "Repeat it in the background, so that others take over within a second if this process dies.", api.ErrWrongState),
	"release":    about("instances", "The instance stays a member. Commit what it has done first.", api.ErrFenced),
	"leave":      about("instances", "Its partitions go to the others without waiting for its leases to expire."),
	"fail": about("instances", "Commit the records before it first. Its lane waits for the back-off, and the other lanes continue.",
		api.ErrFenced, api.ErrWrongState, api.ErrCheckpointMoved, api.ErrPositionAhead),
	"align": about("instances", "For a projection that keeps checkpoint rows in its own database, once for each lease. "+
		"The row wins unless a reset or a skip came after it. The reply is what the row must now hold.", api.ErrFenced, api.ErrWrongState),
	"cleared": about("instances", "Call it when an assignment has clear, after emptying the projection's own store or staging a new one, and again when it has switch.", api.ErrFenced, api.ErrWrongState),
	"pass-over": about("instances", "Call it before committing past them. It is refused if this version was declared with a handler for one of the types.",
		api.ErrFenced, api.ErrConflict, api.ErrPositionAhead),
	"consult": about("instances", "A rebuild that could not repeat the read is then refused. A condition in a projection's commit counts as such a read too.", api.ErrFenced),

	"receive":            about("queues", "Each record belongs to the caller until the ack timeout. A paused or halted queue gives none.", api.ErrSuperseded),
	"ack":                about("queues", "If any receipt is stale, nothing is acknowledged, and the error lists the stale ones.", api.ErrFenced),
	"nack":               about("queues", "Each is delivered again after the back-off, or is a dead letter after max_attempts.", api.ErrFenced),
	"extend":             about("queues", "The new timeout counts from now.", api.ErrFenced),
	"dead-letters":       about("queues", "They are sorted by position, and each has a copy of its record."),
	"purge-dead-letters": about("queues", "This cannot be undone.", api.ErrWrongState),
	"redrive":            about("queues", "Each starts again at its first attempt.", api.ErrWrongState),

	"get-cluster":    about("cluster", "It needs no quorum.").forAnyToken(),
	"init-cluster":   about("cluster", "It waits for the peers, and is harmless to repeat.", api.ErrWrongState),
	"get-hash":       about("cluster", "It reads the whole store. Nodes at the same index have the same hash."),
	"get-status":     about("cluster", "It needs no quorum, and waits up to a second for members that do not answer."),
	"remove-member":  about("cluster", "It is refused if the voters that are up and have caught up would no longer be a majority.", api.ErrWrongState),
	"replace-member": about("cluster", "The empty node must be waiting under the member's name. It gets its vote when it has caught up.", api.ErrWrongState),
	"transfer":       about("cluster", "It answers once the new leader is in place.", api.ErrWrongState),
	"get-archive":    about("cluster", "It needs no quorum. Without an archive, url is empty."),
	"sync-archive":   about("cluster", "The leader uploads at once, and checks the bucket's listing.", api.ErrWrongState, api.ErrWaitTimeout),
	"verify":         about("cluster", "Each member reads its whole store. A difference is not an error: check agree."),
	"backup":         about("cluster", "`logd restore` reads it. A reply shorter than its Content-Length is incomplete and cannot be restored.").sends(wire.BytesType),
	"metrics":        about("cluster", "They are in the text format.").sends("text/plain"),
	"profile":        about("cluster", "Gives one of Go's profiles, for `go tool pprof`.").sends(wire.BytesType, "text/plain"),
	"ready":          about("cluster", "It suits a load balancer's check."),
	"health":         about("cluster", "It asks nothing of the node, so it suits a liveness probe."),
	"openapi":        about("cluster", "It describes the release that this node runs.").sends("application/json").forAnyToken(),

	"create-token":  about("tokens", "The secret is returned once, and is not stored.", api.ErrConflict),
	"list-tokens":   about("tokens", "They are sorted by name, and have no secrets."),
	"whoami":        about("tokens", "It needs no quorum. A root token, and any caller of a node that asks for no token, has admin on *.").forAnyToken(),
	"confirm-token": about("tokens", "A restore suspends every token, since some may have been revoked after the backup."),
	"revoke-token":  about("tokens", "It also ends the streams and polls that are open under it."),
}
