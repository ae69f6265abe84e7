// Package kafkagroups is the vocabulary of Kafka's classic consumer groups, which the Kafka
// server, the engine and the state machine share. The types with JSON names are stored, as
// commands, results or state.
package kafkagroups

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// ConsumerProtocol is the protocol type of consumers. Only its member data names topics.
const ConsumerProtocol = "consumer"

// State is a group's step in the protocol, under Kafka's name for it.
type State string

const (
	// Empty groups have no members, and accept commits from outside.
	Empty State = "Empty"
	// Preparing groups wait for their members to join again.
	Preparing State = "PreparingRebalance"
	// Completing groups have a new generation, and wait for its leader's assignments.
	Completing State = "CompletingRebalance"
	// Stable groups have their assignments.
	Stable State = "Stable"
	// Dead is reported for a group that does not exist.
	Dead State = "Dead"
)

// Code is one of Kafka's error codes, or 0. A request that gets one has changed nothing.
type Code int16

// The codes with which a group refuses a request.
const (
	UnknownTopicOrPartition Code = 3
	OffsetMetadataTooLarge  Code = 12
	IllegalGeneration       Code = 22
	InconsistentProtocol    Code = 23
	InvalidGroupID          Code = 24
	UnknownMemberID         Code = 25
	InvalidSessionTimeout   Code = 26
	RebalanceInProgress     Code = 27
	InvalidCommitOffsetSize Code = 28
	InvalidRequest          Code = 42
	PolicyViolation         Code = 44
	NonEmptyGroup           Code = 68
	GroupIDNotFound         Code = 69
	MemberIDRequired        Code = 79
	GroupMaxSizeReached     Code = 81
	FencedInstanceID        Code = 82
)

// Group names a group: by its ID, which is any bytes, and as a consumer.
type Group struct {
	api.ConsumerKey
	ID []byte `json:"id"`
}

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
	hashed    = regexp.MustCompile(`--[0-9a-f]{32}$`)
)

// Named returns the group with an ID. An ID that is a name is the consumer's name. Any other, and
// any that looks like the result of this, is cleaned up and followed by its hash.
func Named(id string) Group {
	name := id
	if validate.Name("", id) != nil || hashed.MatchString(id) {
		sum := sha256.Sum256([]byte(id))
		name = fmt.Sprintf("%s--%x", readablePart(id, "group"), sum[:16])
	}
	return Group{api.ConsumerKey{Type: api.Kafka, Name: name}, []byte(id)}
}

// readablePart returns a short name that resembles text.
func readablePart(text, fallback string) string {
	text = text[:min(len(text), maxReadableBytes)]
	if text = strings.TrimLeft(notInName.ReplaceAllString(text, "_"), "._-"); text == "" {
		return fallback
	}
	return text
}

// NewMemberID returns an ID with which a client may join while its group is at a generation. So
// the group need not remember the IDs that it has handed out, and a member that was dropped from
// a later generation cannot come back as if it had never left.
func NewMemberID(clientID string, generation int32) string {
	return readablePart(clientID, "member") + "-" + strings.ToLower(rand.Text()) + generationSuffix(generation)
}

// IssuedAt reports whether [NewMemberID] made an ID at a generation.
func IssuedAt(memberID string, generation int32) bool {
	return strings.HasSuffix(memberID, generationSuffix(generation))
}

func generationSuffix(generation int32) string { return "-g" + strconv.Itoa(int(generation)) }
