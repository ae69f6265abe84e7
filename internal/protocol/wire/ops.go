package wire

import (
	"reflect"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

const (
	topicPath    = "/v1/topics/{topic}"
	importPath   = topicPath + "/imports/{import}"
	snapshotPath = topicPath + "/snapshots/{name}"
	schedulePath = topicPath + "/schedules/{name}"
	consumerPath = "/v1/consumers/{type}/{name}"
	memberPath   = "/v1/cluster/members/{name}"
)

// Topics and records.
var (
	PutTopic     = op[PutTopicRequest, PutTopicReply]("put-topic", "PUT", topicPath, RightAdmin, RetryOnce, "Create or update a topic")
	GetTopic     = op[TopicRequest, api.Topic]("get-topic", "GET", topicPath, RightRead, RetryRead, "Describe a topic")
	ListTopics   = op[Empty, TopicList]("list-topics", "GET", "/v1/topics", RightRead, RetryRead, "List the topics")
	DeleteTopic  = op[DeleteTopicRequest, Empty]("delete-topic", "DELETE", topicPath, RightAdmin, RetryOnce, "Delete a topic and its records")
	CompactTopic = op[TopicRequest, api.Topic]("compact-topic", "POST", topicPath+"/compact", RightAdmin, RetryFreely, "Run compaction and retention now")

	PreviewTopicDeletion = op[TopicRequest, api.TopicDeletion]("preview-topic-deletion", "GET", topicPath+"/deletion", RightAdmin, RetryRead, "Count what deleting a topic would remove")

	Commit     = op[encoded.Batch, encoded.Outcomes]("commit", "POST", "/v1/commit", RightAppend, RetryOnce, "Append, move checkpoints and acknowledge in one step")
	GetReceipt = op[ReceiptRequest, api.Committed]("get-receipt", "GET", "/v1/receipt", RightAppend, RetryRead, "Look up an idempotency key")

	ImportRecords = op[ImportRecordsRequest, api.Committed]("import-records", "POST", importPath, RightAppend, RetryOnce, "Append records, and save the import's progress")
	ListImports   = op[ImportRequest, ImportList]("list-imports", "GET", importPath, RightAppend, RetryRead, "Find unfinished imports")
	EndImport     = op[ImportRequest, Empty]("end-import", "DELETE", importPath, RightAppend, RetryOnce, "Forget an import")

	Read      = op[ReadRequest, Page]("read", "GET", topicPath+"/records", RightRead, RetryRead, "Read a page of a topic")
	ReadAll   = op[ReadAllRequest, Page]("read-all", "GET", "/v1/records", RightRead, RetryRead, "Read a page across topics")
	GetRecord = op[RecordRequest, encoded.Record]("get-record", "GET", topicPath+"/records/{position}", RightRead, RetryRead, "Get one record")
	Seek      = op[SeekRequest, SeekReply]("seek", "GET", topicPath+"/seek", RightRead, RetryRead, "Find a time in each partition")
	Latest    = op[LatestRequest, encoded.Record]("latest", "GET", topicPath+"/latest", RightRead, RetryRead, "Get a key's latest record")
	Lookup    = op[LookupRequest, LookupReply]("lookup", "POST", topicPath+"/lookup", RightRead, RetryRead, "Get the latest records of many keys")
	State     = op[StateRequest, StateReply]("state", "GET", topicPath+"/state", RightRead, RetryRead, "List a read model by key")

	GetKeySnapshot = op[KeySnapshotRequest, KeySnapshot]("get-key-snapshot", "GET", snapshotPath, RightRead, RetryRead, "Get the stored fold of a key's records")
	PutKeySnapshot = op[PutKeySnapshotRequest, Empty]("put-key-snapshot", "PUT", snapshotPath, RightAppend, RetryFreely, "Store a fold of a key's records")
)

// Schedules.
var (
	PutSchedule    = op[PutScheduleRequest, PutScheduleReply]("put-schedule", "PUT", schedulePath, RightAppend, RetryOnce, "Append a record later")
	CancelSchedule = op[api.ScheduleKey, CancelScheduleReply]("cancel-schedule", "DELETE", schedulePath, RightAppend, RetryOnce, "Cancel a schedule, and say whether that was in time")
	GetSchedule    = op[api.ScheduleKey, api.Schedule]("get-schedule", "GET", schedulePath, RightRead, RetryRead, "Get a pending schedule")
	ListSchedules  = op[ListSchedulesRequest, ScheduleList]("list-schedules", "GET", topicPath+"/schedules", RightRead, RetryRead, "List the pending schedules, the earliest first")
)

// Consumers, as operators see them.
var (
	Declare          = op[DeclareRequest, DeclareReply]("declare", "PUT", consumerPath, RightConsume, RetryOnce, "Declare a consumer")
	GetConsumer      = op[api.ConsumerKey, api.Report]("get-consumer", "GET", consumerPath, RightConsume, RetryRead, "Report on a consumer")
	ListConsumers    = op[Empty, ConsumerList]("list-consumers", "GET", "/v1/consumers", RightConsume, RetryRead, "Report on every consumer")
	ListInstances    = op[Empty, InstanceList]("list-instances", "GET", "/v1/instances", RightConsume, RetryRead, "List the instances")
	DeleteConsumer   = op[api.ConsumerKey, Empty]("delete-consumer", "DELETE", consumerPath, RightAdmin, RetryOnce, "Delete a consumer")
	Pause            = op[PauseRequest, api.Report]("pause", "POST", consumerPath+"/pause", RightAdmin, RetryOnce, "Stop delivering records")
	Resume           = op[api.ConsumerKey, api.Report]("resume", "POST", consumerPath+"/resume", RightAdmin, RetryOnce, "End a pause, or try a poison record again")
	ResumePastPoison = op[PastPoisonRequest, api.Report]("resume-past-poison", "POST", consumerPath+"/resume-past-poison", RightAdmin, RetryOnce, "Skip the poison record")
	ResumePastGap    = op[api.ConsumerKey, api.Report]("resume-past-gap", "POST", consumerPath+"/resume-past-gap", RightAdmin, RetryOnce, "Continue without the missing records")
	Reset            = op[ResetRequest, api.Report]("reset", "POST", consumerPath+"/reset", RightAdmin, RetryOnce, "Move the checkpoints")
	Rebuild          = op[RebuildRequest, api.Report]("rebuild", "POST", consumerPath+"/rebuild", RightAdmin, RetryOnce, "Replay a projection from the start")
	Wait             = op[WaitRequest, WaitReply]("wait", "GET", consumerPath+"/wait", RightRead, RetryRead, "Wait until a position is applied")
	Skipped          = op[ListRequest, SkippedList]("skipped", "GET", consumerPath+"/skipped", RightConsume, RetryRead, "List the skipped records")
)

// Consumers, as their instances see them.
var (
	Poll      = op[PollRequest, PollReply]("poll", "POST", consumerPath+"/poll", RightConsume, RetryFreely, "Join, renew and get a page")
	Heartbeat = op[HeartbeatRequest, Assignment]("heartbeat", "POST", consumerPath+"/heartbeat", RightConsume, RetryFreely, "Renew an instance's leases")
	KeepAlive = op[KeepAliveRequest, KeepAliveReply]("keep-alive", "POST", "/v1/keep-alive", RightConsume, RetryFreely, "Renew instances, and drop them if the connection closes")
	Release   = op[ReleaseRequest, Assignment]("release", "POST", consumerPath+"/release", RightConsume, RetryOnce, "Give leases back")
	Leave     = op[LeaveRequest, Empty]("leave", "POST", consumerPath+"/leave", RightConsume, RetryFreely, "Leave, and free the leases at once")
	Fail      = op[FailRequest, Assignment]("fail", "POST", consumerPath+"/fail", RightConsume, RetryOnce, "Report a failed record")
	Align     = op[AlignRequest, AlignReply]("align", "POST", consumerPath+"/align", RightConsume, RetryOnce, "Align a checkpoint with one kept in another database")
	Cleared   = op[ClearedRequest, Empty]("cleared", "POST", consumerPath+"/cleared", RightConsume, RetryOnce, "Report that the reset hook succeeded")
	PassOver  = op[PassOverRequest, Empty]("pass-over", "POST", consumerPath+"/pass-over", RightConsume, RetryFreely, "Report records that have no handler")
	Consult   = op[ConsultRequest, Empty]("consult", "POST", consumerPath+"/consult", RightConsume, RetryFreely, "Report that a handler reads a topic")
)

// Queues.
var (
	Receive          = op[ReceiveRequest, ReceiveReply]("receive", "POST", consumerPath+"/receive", RightConsume, RetryOnce, "Take records from a queue")
	Ack              = op[AckRequest, Empty]("ack", "POST", consumerPath+"/ack", RightConsume, RetryOnce, "Acknowledge deliveries")
	Nack             = op[NackRequest, Empty]("nack", "POST", consumerPath+"/nack", RightConsume, RetryOnce, "Return deliveries")
	Extend           = op[ExtendRequest, Empty]("extend", "POST", consumerPath+"/extend", RightConsume, RetryFreely, "Ask for more time")
	DeadLetters      = op[ListRequest, DeadLetterList]("dead-letters", "GET", consumerPath+"/dead-letters", RightConsume, RetryRead, "List the dead letters")
	PurgeDeadLetters = op[DeadLettersRequest, Count]("purge-dead-letters", "DELETE", consumerPath+"/dead-letters", RightAdmin, RetryOnce, "Delete dead letters")
	Redrive          = op[DeadLettersRequest, Count]("redrive", "POST", consumerPath+"/redrive", RightAdmin, RetryOnce, "Deliver dead letters again")
)

// The cluster.
var (
	GetCluster  = op[Empty, api.Cluster]("get-cluster", "GET", "/v1/cluster", RightRead, RetryRead, "Describe the cluster as this node sees it")
	InitCluster = op[Empty, api.Cluster]("init-cluster", "POST", "/v1/cluster/init", RightAdmin, RetryFreely, "Create a cluster with this node's peers")
	GetHash     = op[Empty, HashReply]("get-hash", "GET", "/v1/cluster/hash", RightAdmin, RetryRead, "Hash this node's state")
	Ready       = op[Empty, Empty]("ready", "GET", "/readyz", "", RetryRead, "Succeed if this node can serve a linearizable read")

	GetStatus     = op[Empty, api.ClusterStatus]("get-status", "GET", "/v1/cluster/status", RightMonitor, RetryRead, "Ask every member for its figures")
	RemoveMember  = op[MemberRequest, api.Cluster]("remove-member", "DELETE", memberPath, RightAdmin, RetryFreely, "Take a member out of the cluster")
	ReplaceMember = op[MemberRequest, api.Cluster]("replace-member", "POST", memberPath+"/replace", RightAdmin, RetryFreely, "Give a lost member's place to an empty node")
	Transfer      = op[TransferRequest, api.Cluster]("transfer", "POST", "/v1/cluster/transfer", RightAdmin, RetryFreely, "Transfer the leadership")
	Verify        = op[Empty, api.Verification]("verify", "POST", "/v1/cluster/verify", RightAdmin, RetryRead, "Compare the members' hashes at one entry")
	Backup        = op[BackupRequest, Stream]("backup", "GET", "/v1/backup", RightAdmin, RetryRead, "Download a consistent backup")
	Metrics       = op[Empty, Stream]("metrics", "GET", "/metrics", RightMonitor, RetryRead, "Give this node's metrics to Prometheus")
	Profile       = op[ProfileRequest, Stream]("profile", "GET", "/debug/pprof/{profile}", RightAdmin, RetryRead, "Profile this node")
)

// Tokens.
var (
	CreateToken  = op[CreateTokenRequest, CreateTokenReply]("create-token", "PUT", "/v1/tokens/{name}", RightAdmin, RetryOnce, "Make a bearer token")
	ListTokens   = op[Empty, TokenList]("list-tokens", "GET", "/v1/tokens", RightAdmin, RetryRead, "List the tokens")
	RevokeToken  = op[TokenRequest, Empty]("revoke-token", "DELETE", "/v1/tokens/{name}", RightAdmin, RetryOnce, "Revoke a token")
	ConfirmToken = op[TokenRequest, api.Token]("confirm-token", "POST", "/v1/tokens/{name}/confirm", RightAdmin, RetryOnce, "Accept a restored token again")
	WhoAmI       = op[Empty, api.Caller]("whoami", "GET", "/v1/whoami", RightRead, RetryRead, "Give the caller's own name and rights")
)

var table []*Op

// Ops returns the table of operations.
func Ops() []*Op { return slices.Clone(table) }

func op[In, Out any](name, method, path string, right Right, retry Retry, summary string) Typed[In, Out] {
	o := &Op{
		Name: name, Method: method, Path: path, Summary: summary, Right: right, Retry: retry,
		In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out](),
	}
	table = append(table, o)
	return Typed[In, Out]{o}
}
