package consumers

import (
	"strconv"
	"strings"

	"github.com/logd/logd/api"
)

// positionList is a short sorted list of decimal positions, each followed by a space. It is a
// string so that a [Slot] stays comparable and safe to copy.
type positionList string

func listOf(p api.Position) positionList {
	return positionList(strconv.FormatUint(uint64(p), 10) + " ")
}

// first returns the lowest position and the rest, or 0 if there is none.
func (l positionList) first() (api.Position, positionList) {
	text, rest, _ := strings.Cut(string(l), " ")
	p, _ := strconv.ParseUint(text, 10, 64)
	return api.Position(p), positionList(rest)
}

func (l positionList) has(p api.Position) bool {
	return l != "" && strings.Contains(" "+string(l), " "+string(listOf(p)))
}

// dropThrough removes the positions up to p, and returns how many there were.
func (l *positionList) dropThrough(p api.Position) (n int) {
	for first, rest := l.first(); first != 0 && first <= p; first, rest = l.first() {
		*l, n = rest, n+1
	}
	return n
}
