package log

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/logd/logd/api"
)

// termTable is the in-memory index of a tail: a chained hash table of postings, stored in
// position order. Postings whose terms start with the same bits form a chain, linked from newest
// to oldest.
//
// A Go map of terms took twice as long to fill, and had to be sorted and walked term by term to
// be written out. Here one counting sort puts the postings nearly in order.
type termTable struct {
	links []link
	// heads holds the index of each chain's newest link, plus one. Its length is a power of two,
	// and term>>shift picks the chain.
	heads []int32
	shift uint8
}

type link struct {
	term     term
	position api.Position
	previous int32
}

// reserve sizes the table for a total number of postings, at two or fewer per chain.
func (c *termTable) reserve(postings int) {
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

// add inserts a posting, and reports whether it is new. It is not if a record repeats a tag.
func (c *termTable) add(t term, p api.Position) bool {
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
func (c *termTable) above(t term, after api.Position) iter.Seq[api.Position] {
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

func (c *termTable) anyAbove(t term, after api.Position) bool {
	for range c.above(t, after) {
		return true
	}
	return false
}

// sorted yields the terms in order, each with its positions in order. The slice is reused
// between iterations.
func (c *termTable) sorted() iter.Seq2[term, []api.Position] {
	return func(yield func(term, []api.Position) bool) {
		// Counting sort by chain. Afterwards next[i] is the end of chain i in order.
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
