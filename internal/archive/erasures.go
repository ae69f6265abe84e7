package archive

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"

	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
)

// putErasures stores erasures, which are in order of index, as one object of JSON.
func putErasures(ctx context.Context, b bucket.Bucket, history string, erasures []command.ArchivedErasure) (Object, error) {
	body, err := json.Marshal(erasures)
	if err != nil {
		return Object{}, err
	}
	o := Object{After: Link{Index: erasures[0].Index - 1}, Link: Link{erasures[len(erasures)-1].Index, xxhash.Sum64(body)}}
	o.Key, o.Size = o.key(history, erasureFolder), int64(len(body))
	return o, b.Put(ctx, o.Key, bytes.NewReader(body), o.Size)
}

// ReadErasures returns the erasures of an object. Several objects may hold the same erasure.
func ReadErasures(ctx context.Context, b bucket.Bucket, o Object) (erasures []command.ArchivedErasure, _ error) {
	body, err := bucket.ReadAll(ctx, b, o.Key, MaxObjectBytes)
	if err != nil {
		return nil, err
	}
	if xxhash.Sum64(body) != o.Sum || json.Unmarshal(body, &erasures) != nil {
		return nil, fmt.Errorf("read %s: %w", o.Key, bucket.ErrDamaged)
	}
	return erasures, nil
}
