// Command dist builds the release archives and their checksums. "make dist" runs
// it from the root of the repository.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errors.New("give a directory and some platforms, as in: dist linux/amd64 darwin/arm64")
	}
	dir, platforms := args[0], args[1:]
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := release(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(dir, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}

// release builds one platform's archive, and names it after the version that the
// go command stamped into the binary.
func release(platform string) (name string, archive []byte, err error) {
	goos, goarch, ok := strings.Cut(platform, "/")
	if !ok || goos == "" || goarch == "" {
		return "", nil, errors.New("write a platform like linux/amd64")
	}
	scratch, err := os.MkdirTemp("", "logd-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(scratch)

	// The compiler gets the same flags from "make build", so the two share its cache.
	binary := filepath.Join(scratch, "logd")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w", "-o", binary, "./cmd/logd")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch, "GOAMD64=v1", "GOARM64=v8.0")
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return "", nil, fmt.Errorf("go build: %w", err)
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", nil, err
	}
	name = fmt.Sprintf("logd_%s_%s_%s", strings.Trim(info.Main.Version, "()"), goos, goarch)
	thirdParty := filepath.Join(scratch, "THIRD-PARTY-NOTICES")
	text, err := notices(build.Env)
	if err == nil {
		err = os.WriteFile(thirdParty, text, 0o644)
	}
	if err != nil {
		return "", nil, err
	}
	licences, _ := filepath.Glob("LICEN[CS]E*") // The pattern is well formed.
	archive, err = pack(name, commitTime(info), binary, append(licences, "README.md", thirdParty))
	return name + ".tar.gz", archive, err
}

// commitTime dates an archive's files, so that one commit always gives the same bytes.
func commitTime(info *debug.BuildInfo) time.Time {
	for _, s := range info.Settings {
		if t, err := time.Parse(time.RFC3339, s.Value); s.Key == "vcs.time" && err == nil {
			return t
		}
	}
	return time.Unix(0, 0)
}
