package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/logd/logd/api"
)

// archived compares the load of append-batch with and without an archive.
func archived(h *harness) (result, error) {
	withArchive := func(h *harness) (float64, error) {
		c, err := startCluster(h, 3, api.TopicSettings{}, "--archive", "file://"+filepath.Join(h.dir, "archive"))
		if err != nil {
			return 0, err
		}
		if _, err := c.client.SyncArchive(h.ctx, 0); err != nil {
			return 0, err
		}
		return appendRate(h, &c.source, slices.Repeat([]writer{c.write}, batchWriters), batchRecords, func() error {
			s, err := c.client.ArchiveStatus(h.ctx)
			if err == nil && s.Lag.Seconds() > 10 {
				err = fmt.Errorf("the archive fell %v behind", s.Lag)
			}
			if err == nil {
				s, err = c.client.SyncArchive(h.ctx, 0)
			}
			if err != nil {
				return err
			}
			if s.Gaps != 0 || int64(s.Ranges[0].Through.Position) < c.taken.Load() {
				return fmt.Errorf("the archive lacks some of %d records: %+v", c.taken.Load(), s)
			}
			return c.verify()
		})
	}
	rates, err := alternate(h, "records/s", []contender{
		{name: "with an archive", trial: withArchive},
		{name: "without", trial: appends(startThree, batchWriters, batchRecords)},
	})
	if err != nil {
		return result{}, err
	}
	return report(rates[0], rates[1], ratioOf("with over without", rates[0], rates[1]).atLeast(0.9)), nil
}
