package logd

import (
	"errors"
	"fmt"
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
	}
	b, err := bucket.Open(cfg.Archive, bucket.Options{KeyFile: cfg.ArchiveKeyFile})
	return archive.Config{Bucket: b, URL: cfg.Archive, Keep: cfg.ArchiveKeep}, err
}
