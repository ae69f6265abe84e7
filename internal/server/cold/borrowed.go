package cold

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/logd/logd/fsm"
)

// A restored cluster's catalogue names segments in its ancestor's folder until it has copied them,
// and its first bases do so for as long as they are kept. The ancestor may still be running. So the
// descendant lists what it has borrowed in notes, in its own folder, and a collector reads the other
// folders' notes before it deletes a segment.

// mayBorrow reports whether a catalogue can name a segment outside the folder home.
func mayBorrow(v *fsm.View, home string) bool { return len(v.Lineage) > 0 || home != v.History }

// borrowedSegments returns the listed segments that are outside the folder home, by their folder.
func borrowedSegments(v *fsm.View, home string) map[string][]string {
	borrowed := map[string][]string{}
	if !mayBorrow(v, home) {
		return borrowed
	}
	for _, t := range v.All() {
		for s := range v.Segments(t, t.RemovedThrough) {
			if lender := folderOf(s.Object); lender != home {
				borrowed[lender] = append(borrowed[lender], s.Object)
			}
		}
	}
	return borrowed
}

// noteBorrowed writes the notes, once for each folder that is this cluster's own.
func (m *Mover) noteBorrowed(ctx context.Context) error {
	var home string
	var borrowed map[string][]string
	err := m.Node.Read(ctx, func(v *fsm.View) error {
		if home = v.Archive.Mark.Folder; home != m.notedIn {
			borrowed = borrowedSegments(v, home)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for lender, keys := range borrowed {
		for part := range slices.Chunk(keys, maxNoteKeys) {
			if err := putNote(ctx, m.Bucket, borrowedFolder(home)+lender+"/"+rand.Text(), part); err != nil {
				return err
			}
		}
	}
	m.notedIn = home
	return nil
}

// lentSegments returns the segments of this cluster that any other folder has borrowed.
func (c *collection) lentSegments(ctx context.Context) (map[string]bool, error) {
	lent := map[string]bool{}
	for after := ""; ; {
		page, _, err := c.list(ctx, "", after)
		if err != nil || len(page) == 0 {
			return lent, err
		}
		folder := folderOf(page[0].Key)
		after = max(page[0].Key, folder+"/~") // Skip its other objects.
		err = c.eachPage(ctx, borrowedFolder(folder)+c.home+"/", func(notes []string) error {
			for _, note := range notes {
				keys, err := readNote(ctx, c.Bucket, note)
				if err != nil {
					return err
				}
				for _, key := range keys {
					lent[key] = true
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
}

func folderOf(key string) string {
	folder, _, _ := strings.Cut(key, "/")
	return folder
}
