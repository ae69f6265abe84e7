package logd

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
)

// minArchiveKeep keeps a mistyped unit from pruning the archive and taking bases without pause.
const minArchiveKeep = time.Minute

func (cfg *Config) openArchive() (archive.Config, error) {
	switch {
	case cfg.Archive == "" && (cfg.ArchiveKeep != 0 || cfg.ArchiveKeyFile != ""):
		return archive.Config{}, errors.New("the archive has a keep period or a key file, but no URL; set --archive, or Config.Archive")
	case cfg.Archive == "":
		return archive.Config{}, nil
	case cfg.ArchiveKeep != 0 && cfg.ArchiveKeep < minArchiveKeep:
		return archive.Config{}, fmt.Errorf("the archive's keep period is %v, but must be at least %v", cfg.ArchiveKeep, minArchiveKeep)
	case isArchiveInside(cfg.Archive, cfg.Dir):
		return archive.Config{}, fmt.Errorf("the archive is inside the data directory %s, and would be lost whenever that is emptied; give it a directory elsewhere", cfg.Dir)
	}
	b, err := bucket.Open(cfg.Archive, bucket.Options{KeyFile: cfg.ArchiveKeyFile})
	return archive.Config{Bucket: b, URL: cfg.Archive, Keep: cfg.ArchiveKeep}, err
}

// isArchiveInside reports whether an archive's URL names dir or a directory under it. It
// follows no links, since neither directory need exist yet.
func isArchiveInside(location, dir string) bool {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "file" {
		return false
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return false
	}
	below, err := filepath.Rel(dir, u.Path)
	return err == nil && filepath.IsLocal(below)
}
