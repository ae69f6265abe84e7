package fsm

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// The commands. Their numbers are part of the data format. A command whose meaning must
// change gets a new number.
var (
	Commit = register(1, commitCodec, outcomesCodec, (*state).commitBatch)

	PutTopic    = jsonCommand(2, (*state).putTopic)
	DeleteTopic = jsonCommand(3, (*state).deleteTopic)
	Tick        = jsonCommand(4, (*state).tick)
	Compact     = jsonCommand(5, (*state).compact)

	Declare          = jsonCommand(10, (*state).declare)
	DeleteConsumer   = jsonCommand(11, (*state).deleteConsumer)
	Pause            = jsonCommand(12, (*state).pause)
	Resume           = jsonCommand(13, (*state).resume)
	ResumePastPoison = jsonCommand(14, (*state).resumePastPoison)
	ResumePastGap    = jsonCommand(15, (*state).resumePastGap)
	Reset            = jsonCommand(16, (*state).reset)
	Rebuild          = jsonCommand(17, (*state).rebuild)

	HoldForReset = jsonCommand(55, (*state).holdForReset).Since(2)
	KeepHold     = jsonCommand(56, (*state).keepHold).Since(2)
	CountedReset = jsonCommand(57, (*state).countedReset).Since(2)
	NoteInstance = jsonCommand(58, (*state).noteInstance).Since(2)

	Poll      = jsonCommand(20, (*state).poll)
	Heartbeat = jsonCommand(21, (*state).heartbeat)
	Release   = jsonCommand(22, (*state).release)
	Leave     = jsonCommand(23, (*state).leave)
	Fail      = jsonCommand(24, (*state).fail)
	Align     = jsonCommand(25, (*state).align)
	Cleared   = jsonCommand(26, (*state).cleared)
	PassOver  = jsonCommand(60, (*state).passOver).Since(2)
	Consult   = jsonCommand(61, (*state).consult).Since(2)

	SetDeadlines = jsonCommand(27, (*state).setDeadlines).Since(2)
	Renew        = jsonCommand(28, (*state).renew).Since(2)

	Receive          = register(30, jsonCodec[command.Receive](), receivedCodec, (*state).receive)
	Ack              = jsonCommand(31, (*state).ack)
	Nack             = jsonCommand(32, (*state).nack)
	Extend           = jsonCommand(33, (*state).extend)
	PurgeDeadLetters = jsonCommand(34, (*state).purge)
	Redrive          = jsonCommand(35, (*state).redrive)

	Pin           = jsonCommand(pinNumber, (*state).pin)
	RaiseFeatures = jsonCommand(41, (*state).raiseFeatures)
	CreateToken   = jsonCommand(42, (*state).createToken)
	RevokeToken   = jsonCommand(43, (*state).revokeToken)
	Upgrade       = jsonCommand(44, (*state).upgrade)

	ConfirmToken  = jsonCommand(75, (*state).confirmToken).Since(2)
	SetRootTokens = jsonCommand(76, (*state).setRootTokens).Since(2)
	EndImport     = jsonCommand(65, (*state).endImport).Since(2)

	PutKeySnapshot = jsonCommand(95, (*state).putKeySnapshot).Since(2)

	FireSchedules = jsonCommand(80, (*state).fireSchedules).Since(2)
)

// Command is one kind of command, with the types of its argument and its result.
//
// An encoded command is its number, a byte of flags, the parts that the flags announce,
// and the argument. An encoded result is resultOK and the result, or resultRefused and an
// api.Error.
type Command[In, Out any] struct {
	number byte
	in     codec[In]
	out    codec[Out]
	// since is the format that introduced the command, or 0 for the first.
	since int
	scope *access.Scope
}

// The flags of an encoded command.
const (
	hasRequestID = 1 << iota // a deadline in Unix milliseconds, and an ID
	hasScope                 // a length, and an access.Scope as JSON
)

// handlers runs each command, by number. It returns the encoded result.
var handlers [256]func(s *state, argument []byte) (result []byte)

// jsonCommand registers a command whose argument and result are JSON.
func jsonCommand[In, Out any](number byte, run func(*state, *In) (*Out, *api.Error)) Command[In, Out] {
	return register(number, jsonCodec[In](), jsonCodec[Out](ignoreUnknownFields), run)
}

func register[In, Out any](number byte, in codec[In], out codec[Out], run func(*state, *In) (*Out, *api.Error)) Command[In, Out] {
	handlers[number] = func(s *state, argument []byte) []byte {
		arg, err := in.decode(argument)
		if err != nil {
			store.Must(fmt.Errorf("command %d is damaged, or from a newer version of logd: %w", number, err))
		}
		value, refusal := run(s, arg)
		if s.endCommand(); refusal != nil {
			return refused(refusal)
		}
		result, err := out.append([]byte{resultOK}, value)
		store.Must(err)
		return result
	}
	return Command[In, Out]{number: number, in: in, out: out}
}

const (
	resultOK = iota
	resultRefused
)

func refused(err *api.Error) []byte { return append([]byte{resultRefused}, store.Encode(err)...) }

const requestIDBytes = 8 + len(command.RequestID{}.ID)

// Encode returns the bytes to propose. The ID may be zero.
func (c Command[In, Out]) Encode(in *In, id command.RequestID) ([]byte, error) {
	return c.EncodeIn(nil, in, id)
}

// EncodeIn is Encode, but reuses buffer's memory.
func (c Command[In, Out]) EncodeIn(buffer []byte, in *In, id command.RequestID) ([]byte, error) {
	head := append(buffer[:0], c.number, 0)
	if !id.Deadline.IsZero() {
		head[1] |= hasRequestID
		head = appendRequestID(head, id)
	}
	if c.scope != nil {
		scope, err := json.Marshal(c.scope, store.JSON)
		if err != nil {
			return nil, api.ErrInvalid.Errorf("the request cannot be stored: %v", err)
		}
		head[1] |= hasScope
		head = encoded.AppendBytes(head, scope)
	}
	data, err := c.in.append(head, in)
	if err == nil {
		// Every replica would stop at a command that it cannot read.
		_, err = c.in.decode(data[len(head):])
	}
	if err != nil {
		return nil, api.ErrInvalid.Errorf("the request cannot be stored: %v", err)
	}
	return data, nil
}

// Decode reads the command's result. A refusal is an *api.Error.
func (c Command[In, Out]) Decode(result []byte) (out *Out, err error) {
	switch {
	case len(result) == 0:
		err = errors.New("it is empty")
	case result[0] == resultOK:
		if out, err = c.out.decode(result[1:]); err == nil {
			return out, nil
		}
	default:
		refusal := new(api.Error)
		if err = json.Unmarshal(result[1:], refusal); err == nil {
			return nil, refusal
		}
	}
	return nil, api.ErrOutcomeUnknown.Errorf("the leader's answer cannot be read: %v", err)
}

// parsedCommand is the parts of an encoded command. Its id and its scope may be nil.
type parsedCommand struct {
	number              byte
	id, scope, argument []byte
}

func parseCommand(data []byte) (c parsedCommand, ok bool) {
	d := encoded.Decoder{Rest: data}
	var flags byte
	if head := d.Fixed(2); head != nil {
		c.number, flags = head[0], head[1]
	}
	if flags&hasRequestID != 0 {
		c.id = d.Fixed(requestIDBytes)
	}
	if flags&hasScope != 0 {
		c.scope = d.Bytes()
	}
	c.argument = d.Rest
	return c, !d.Bad && flags&^(hasRequestID|hasScope) == 0
}

// apply runs one encoded command. An unknown command stops the node, because skipping it
// would make this replica differ from those that know it.
func (s *state) apply(data []byte) []byte {
	c, ok := parseCommand(data)
	if !ok || handlers[c.number] == nil {
		store.Must(fmt.Errorf("the command that starts %x is damaged, or from a newer version of logd", data[:min(len(data), 2)]))
	}
	s.noteUnarchived(c.number)
	run := func() []byte {
		if c.scope != nil {
			s.scope = store.Decode[*access.Scope](c.scope)
			if err := s.checkScope(*s.scope); err != nil {
				return refused(err)
			}
		}
		return handlers[c.number](s, c.argument)
	}
	if c.id == nil {
		return run()
	}
	return s.runOnce(c.number, c.id, run)
}

var none = &command.None{}

// Numbers lists the number of every command, which is the first byte of its encoding.
func Numbers() (numbers []byte) {
	for number, handler := range handlers {
		if handler != nil {
			numbers = append(numbers, byte(number))
		}
	}
	return numbers
}
