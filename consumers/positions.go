package consumers

import (
	"strconv"
	"strings"

	"github.com/logd/logd/api"
)

// positions is a short sorted list, each followed by a space. Being a string, it
// leaves a [Slot] comparable, and safe to copy.
type positions string

func spell(p api.Position) positions { return positions(strconv.FormatUint(uint64(p), 10) + " ") }

// first returns the lowest position and the rest, or 0 if there is none.
func (l positions) first() (api.Position, positions) {
	text, rest, _ := strings.Cut(string(l), " ")
	p, _ := strconv.ParseUint(text, 10, 64)
	return api.Position(p), positions(rest)
}

func (l positions) has(p api.Position) bool {
	return l != "" && strings.Contains(" "+string(l), " "+string(spell(p)))
}

// dropThrough removes the positions up to p, and returns how many there were.
func (l *positions) dropThrough(p api.Position) (n int) {
	for first, rest := l.first(); first != 0 && first <= p; first, rest = l.first() {
		*l, n = rest, n+1
	}
	return n
}
