package wire

import (
	"context"
	"iter"
	"time"
)

// Follow yields page after page, from history into live records, each asked for
// only when the last has been taken. It reads the given topic, or else req.Topics.
//
// The first page comes at once, as do all until one is CaughtUp. From then on an
// empty page comes after idle without records. The sequence stops after an error,
// such as the node's losing its cluster, or after a page that has Ended.
func Follow(ctx context.Context, b Backend, topic string, req ReadAllRequest, idle time.Duration) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		for req := req; ; {
			var page *Page
			var err error
			if topic != "" {
				page, err = Read.Call(ctx, b, &ReadRequest{Topic: topic, Selection: req.Selection})
			} else {
				page, err = ReadAll.Call(ctx, b, &req)
			}
			if !yield(page, err) || err != nil || page.Ended {
				return
			}
			req.Selection = req.Continue(page.Cursor)
			if page.CaughtUp {
				req.Wait = idle
			}
		}
	}
}
