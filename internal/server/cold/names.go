package cold

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

func segmentFolder(history string) string { return history + "/cold/segment/" }
func noteFolder(history string) string    { return history + "/cold/retired/" }

// newSegmentKey returns a key that no other upload has, so a segment that was retired never returns.
func newSegmentKey(history string, topic log.TopicID, through api.Position) string {
	return fmt.Sprintf("%s%d-%020d-%s", segmentFolder(history), topic, through, rand.Text())
}

func parseSegmentKey(history, key string) (topic log.TopicID, through api.Position, ok bool) {
	name, ok := strings.CutPrefix(key, segmentFolder(history))
	_, err := fmt.Sscanf(name, "%d-%d-", &topic, &through)
	return topic, through, ok && err == nil
}

func newNoteKey(history string, index uint64, at time.Time) string {
	return fmt.Sprintf("%s%020d-%d-%s", noteFolder(history), index, at.UnixMilli(), rand.Text())
}

func parseNoteKey(history, key string) (index uint64, unixMilli int64, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, noteFolder(history)), "%d-%d-", &index, &unixMilli)
	return index, unixMilli, err == nil
}
