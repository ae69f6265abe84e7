package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/child"
)

// The archive workload has the nodes archive all that the other workloads do. It notes the cluster's
// hash now and then. After the faults, a restore to such an entry must give the same hash. It also
// writes to a topic whose records move to the archive.
var archiveWorkload = workload{
	name: "archive", start: startArchive, check: checkArchive,
	quota: map[string]int{"archive.hash": 2, "archive.sync": 1, "archive.append": 20},
}

const coldTopic = "cold"

// restoredMoments is how many moments from within a run are restored, picked at random.
const restoredMoments = 2

// The nodes archive through a link, which leads either to the objects or to a plain file.
const bucketLink, bucketDir = "bucket", "objects"

func isArchive(w workload) bool { return w.name == "archive" }

// moment is the hash of the cluster's state after an entry.
type moment struct {
	Index uint64 `json:"index"`
	Hash  string `json:"hash"`
}

// restoredMoment is a moment with the hash that a restore gave for it.
type restoredMoment struct {
	moment
	Restored string `json:"restored"`
}

// archiveArgs prepares the bucket, and returns the nodes' flags for it, if the run has one.
func (r *run) archiveArgs() ([]string, error) {
	if !slices.ContainsFunc(r.plan.workloads(), isArchive) {
		return nil, nil
	}
	return []string{"--archive", r.archiveURL()}, errors.Join(os.Mkdir(filepath.Join(r.dir, bucketDir), 0o700), r.linkBucket(bucketDir))
}

func (r *run) archiveURL() string {
	dir, _ := filepath.Abs(r.dir)
	return "file://" + filepath.Join(dir, bucketLink, "logd")
}

func (r *run) linkBucket(target string) error {
	link := filepath.Join(r.dir, bucketLink)
	return errors.Join(os.Symlink(target, link+".new"), os.Rename(link+".new", link))
}

// loseBucket makes every request to the bucket fail.
func loseBucket(_ context.Context, p *process) (string, func() error, error) {
	return "bucket", func() error { return p.linkBucket(bucketDir) }, p.linkBucket(planFile)
}

func (p *process) noteMoment(ctx context.Context) (m moment, _ error) {
	err := p.record("archive.hash", "", &m, func() error {
		v, err := p.direct.VerifyCluster(ctx)
		p.noteDifference(v)
		if i := slices.IndexFunc(v.Members, func(m api.MemberHash) bool { return m.Hash != "" }); i >= 0 {
			m = moment{v.Index, v.Members[i].Hash}
		} else if err == nil {
			err = errors.New("no member gave a hash")
		}
		return err
	})
	return m, err
}

func (p *process) syncArchive(ctx context.Context) (status api.ArchiveStatus, _ error) {
	err := p.record("archive.sync", "", &status, func() (err error) {
		status, err = p.direct.SyncArchive(ctx, 0)
		return err
	})
	return status, err
}

func covers(status api.ArchiveStatus, m moment) bool {
	return slices.ContainsFunc(status.Ranges, func(r api.ArchiveRange) bool { return r.From.Index <= m.Index && m.Index <= r.Through.Index })
}

func startArchive(ctx context.Context, r *run) (func(context.Context) error, error) {
	if _, err := r.direct.SyncArchive(ctx, 0); err != nil {
		return nil, err
	}
	if err := r.declare(ctx, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: new(int64(16 << 10))}}, coldTopic); err != nil {
		return nil, err
	}
	r.each("cold-writer", 1, 150*time.Millisecond, func(ctx context.Context, p *process) {
		_ = p.appendID(ctx, "archive.append", coldTopic, "", 2<<10)
	})
	var moments []moment
	r.each("hasher", 1, compareInterval, func(ctx context.Context, p *process) {
		if m, err := p.noteMoment(ctx); err == nil {
			moments = append(moments, m)
		}
	})
	r.each("syncer", 1, 1500*time.Millisecond, func(ctx context.Context, p *process) { _, _ = p.syncArchive(ctx) })

	p := r.process("final")
	return func(ctx context.Context) error {
		if topic, err := r.direct.Topic(ctx, coldTopic); err != nil || topic.Cold.Records == 0 {
			return cmp.Or(err, errors.New("no record has gone cold"))
		}
		if err := r.readStable(ctx, coldTopic, func([]entry) error { return r.readFinal(ctx, "archive.final", coldTopic) }); err != nil {
			return err
		}
		last, err := p.noteMoment(ctx)
		if err != nil {
			return err
		}
		status, err := p.syncArchive(ctx)
		if err != nil {
			return err
		}
		if !covers(status, last) {
			return fmt.Errorf("entry %d is in none of the archive's ranges: %+v", last.Index, status)
		}
		// A moment may be in a gap, if the status admits to that.
		covered := slices.DeleteFunc(slices.Clone(moments), func(m moment) bool { return !covers(status, m) })
		p.Shuffle(len(covered), func(i, j int) { covered[i], covered[j] = covered[j], covered[i] })
		for _, m := range append(covered[:min(len(covered), restoredMoments)], last) {
			v := &restoredMoment{moment: m}
			_ = p.record("archive.restore", "", v, func() (err error) {
				v.Restored, err = p.restoreHash(status.History, m.Index)
				return err
			})
		}
		return nil
	}, nil
}

// restoreHash restores the archive through an entry, and returns the hash of that state.
func (p *process) restoreHash(history string, index uint64) (string, error) {
	cmd := child.Command(p.logd, "restore", p.archiveURL(), "--history", history, "--until-index", fmt.Sprint(index),
		"--data", filepath.Join(p.dir, p.newID()+".restored"), "--hash", "--json")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	var result struct {
		Hash string
		Cold struct{ Missing []string }
	}
	if err = json.Unmarshal(out, &result); result.Cold.Missing != nil {
		err = fmt.Errorf("the archive lacks the segments %s", result.Cold.Missing)
	}
	return result.Hash, err
}

func checkArchive(c *checker) {
	if final, found := finalOf[[]entry](c, "archive.final"); found {
		checkWrites(c, opsOf[entry](c, "", "archive.append"), final.op, final.v)
	}
	checkRestores(c)
}

func checkRestores(c *checker) {
	restores := opsOf[restoredMoment](c, "", "archive.restore")
	if len(restores) == 0 {
		c.report("no-final-read", op{Kind: "archive.restore"}, "nothing was restored")
	}
	for _, r := range restores {
		if r.Outcome != ok {
			c.report("bad-archive", r.op, "the status says that entry %d can be restored, but: %s", r.v.Index, r.Error)
		} else if r.v.Restored != r.v.Hash {
			c.report("wrong-restore", r.op, "at entry %d the cluster had the hash %s, and the restore has %s", r.v.Index, r.v.Hash, r.v.Restored)
		}
	}

	// A sync that has answered covers what came before it, and only a counted gap may take that back.
	moments, syncs := opsOf[moment](c, ok, "archive.hash"), opsOf[api.ArchiveStatus](c, ok, "archive.sync")
	for _, s := range syncs {
		for _, m := range moments {
			ranges := s.v.Ranges
			if m.Return < s.Call && (len(ranges) == 0 || ranges[len(ranges)-1].Through.Index < m.v.Index || s.v.Gaps == 0 && !covers(s.v, m.v)) {
				c.report("silent-gap", s.op, "entry %d was committed before a sync, which answered %s", m.v.Index, brief(s.v))
				break
			}
		}
	}
}
