package replica

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/testkit"
)

// Commands of each size class. Two of mediumCommand do not share an entry.
var smallCommand, mediumCommand, largeCommand = make([]byte, 100), make([]byte, 300<<10), make([]byte, 3<<20)

func (q *queue) addCommand(command []byte) error {
	return q.add(&proposal{command: command, class: classOfSize(len(command)), hasCommand: true, done: make(chan struct{})})
}

func (q *queue) mustAdd(commands ...[]byte) {
	for _, command := range commands {
		testkit.MustSucceed(q.addCommand(command))
	}
}

// wantEntry takes the next entry, and checks the classes of its commands.
func (q *queue) wantEntry(t *testing.T, want ...sizeClass) []*proposal {
	t.Helper()
	taken := q.take(new(entrycodec.Encoder), "cluster")
	if !slices.EqualFunc(taken, want, func(p *proposal, class sizeClass) bool { return p.class == class }) {
		t.Fatalf("the entry has %d commands, and not those of the classes %v", len(taken), want)
	}
	return taken
}

func TestASmallCommandWaitsForOneLargeCommandAtMost(t *testing.T) {
	var q queue
	q.mustAdd(largeCommand, largeCommand, largeCommand)
	large := q.wantEntry(t, largeCommands)
	q.wantEntry(t) // The other place in the pipeline is kept for smaller commands.
	q.mustAdd(smallCommand)
	first := q.wantEntry(t, smallCommands)
	q.mustAdd(smallCommand, smallCommand)
	q.complete(large, nil, 0, errRetry)
	second := q.wantEntry(t, smallCommands, smallCommands)
	q.complete(first, nil, 0, errRetry)
	q.mustAdd(smallCommand)
	q.wantEntry(t) // It is a large command's turn, once the pipeline is empty.
	q.complete(second, nil, 0, errRetry)
	q.wantEntry(t, largeCommands)
}

func TestEverySizeClassGetsItsTurn(t *testing.T) {
	var q queue
	q.mustAdd(largeCommand, largeCommand, mediumCommand, mediumCommand, mediumCommand)
	for _, want := range [][]sizeClass{
		{smallCommands, mediumCommands},
		{largeCommands},
		{smallCommands, smallCommands, mediumCommands},
		{largeCommands},
	} {
		q.mustAdd(smallCommand)
		q.complete(q.wantEntry(t, want...), nil, 0, errRetry)
	}
}

func TestAFullLineRefusesOnlyItsOwnSizeClass(t *testing.T) {
	var q queue
	for _, commands := range [][][]byte{{largeCommand, mediumCommand}, {mediumCommand, smallCommand}} {
		var err error
		for err == nil {
			err = q.addCommand(commands[0])
		}
		testkit.WantCode(t, err, api.ErrOverloaded)
		testkit.Check(t, q.addCommand(commands[1]))
	}
}
