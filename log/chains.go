package log

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/logd/logd/api"
)

// chains holds postings in the order of their positions. Those whose terms begin
// with the same bits are linked, from newest to oldest.
//
// A map of terms took twice as long to fill, and had to be sorted and walked term
// by term to be written out. Here one pass puts the postings nearly in order.
type chains struct {
	links []link
	// heads holds one more than the index of each chain's newest link. Its length
	// is a power of two, and the bits of a term above shift pick the chain.
	heads []int32
	shift uint8
}

type link struct {
	term     term
	position api.Position
	previous int32
}

// reserve makes room for this many postings in all, at two or fewer to a chain.
func (c *chains) reserve(postings int) {
	if postings == 0 {
		return
	}
	width := bits.Len(uint(postings / 2))
	c.heads, c.shift = make([]int32, 1<<width), uint8(64-width)
	c.links = slices.Grow(c.links, postings+postings/8-len(c.links))
	for i := range c.links {
		head := &c.heads[c.links[i].term>>c.shift]
		c.links[i].previous, *head = *head, int32(i+1)
	}
}

// add reports whether the posting is new: a record may repeat a tag.
func (c *chains) add(t term, p api.Position) bool {
	for i := len(c.links) - 1; i >= 0 && c.links[i].position == p; i-- {
		if c.links[i].term == t {
			return false
		}
	}
	if len(c.links) >= 4*len(c.heads) {
		c.reserve(2*len(c.links) + 8)
	}
	head := &c.heads[t>>c.shift]
	c.links = append(c.links, link{t, p, *head})
	*head = int32(len(c.links))
	return true
}

// above yields a term's positions above after, newest first.
func (c *chains) above(t term, after api.Position) iter.Seq[api.Position] {
	return func(yield func(api.Position) bool) {
		if len(c.heads) == 0 {
			return
		}
		for i := c.heads[t>>c.shift]; i != 0 && c.links[i-1].position > after; i = c.links[i-1].previous {
			if c.links[i-1].term == t && !yield(c.links[i-1].position) {
				return
			}
		}
	}
}

func (c *chains) anyAbove(t term, after api.Position) bool {
	for range c.above(t, after) {
		return true
	}
	return false
}

// sorted yields each term and its positions, both in order. The positions are
// valid during their turn.
func (c *chains) sorted() iter.Seq2[term, []api.Position] {
	return func(yield func(term, []api.Position) bool) {
		// A counting sort by chain, which leaves next at the end of each.
		next, order := make([]int32, len(c.heads)+1), make([]int32, len(c.links))
		for _, l := range c.links {
			next[l.term>>c.shift+1]++
		}
		for i := range c.heads {
			next[i+1] += next[i]
		}
		for i, l := range c.links {
			order[next[l.term>>c.shift]] = int32(i)
			next[l.term>>c.shift]++
		}

		var chain []link
		var positions []api.Position
		var start int32
		for _, end := range next[:len(c.heads)] {
			chain = chain[:0]
			for _, i := range order[start:end] {
				chain = append(chain, c.links[i])
			}
			start = end
			slices.SortFunc(chain, func(a, b link) int {
				if a.term != b.term {
					return cmp.Compare(a.term, b.term)
				}
				return cmp.Compare(a.position, b.position)
			})
			for i, l := range chain {
				if positions = append(positions, l.position); i+1 < len(chain) && chain[i+1].term == l.term {
					continue
				}
				if !yield(l.term, positions) {
					return
				}
				positions = positions[:0]
			}
		}
	}
}
