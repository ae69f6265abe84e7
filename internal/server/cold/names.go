package cold

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// Home is the cluster's own folder.

func segmentFolder(home string) string  { return home + "/cold/segment/" }
func retiredFolder(home string) string  { return home + "/cold/retired/" }
func borrowedFolder(home string) string { return home + "/cold/borrowed/" }
func probeFolder(home string) string    { return home + "/cold/probe/" }

// newSegmentKey returns a key that no other upload has, so a segment that was retired never returns.
func newSegmentKey(home string, topic log.TopicID, through api.Position) string {
	return fmt.Sprintf("%s%d-%020d-%s", segmentFolder(home), topic, through, rand.Text())
}

func parseSegmentKey(home, key string) (topic log.TopicID, through api.Position, ok bool) {
	name, ok := strings.CutPrefix(key, segmentFolder(home))
	_, err := fmt.Sscanf(name, "%d-%d-", &topic, &through)
	return topic, through, ok && err == nil
}

func newRetiredKey(home string, index uint64, at time.Time) string {
	return fmt.Sprintf("%s%020d-%d-%s", retiredFolder(home), index, at.UnixMilli(), rand.Text())
}

func parseRetiredKey(home, key string) (index uint64, unixMilli int64, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, retiredFolder(home)), "%d-%d-", &index, &unixMilli)
	return index, unixMilli, err == nil
}
