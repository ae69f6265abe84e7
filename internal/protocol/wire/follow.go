package wire

import (
	"context"
	"iter"
	"time"
)

// Follow yields pages, first of history and then of live records. It asks for each page only when
// the caller has taken the previous one. It reads the given topic, or else req.Topics.
//
// Pages come without waiting until one is CaughtUp. After that, an empty page comes whenever idle
// passes without records. The sequence stops after an error, such as the node losing its cluster,
// or after a page that has Ended.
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
