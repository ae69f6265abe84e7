package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const logdModule, raftModule = "github.com/logd/logd", "github.com/hashicorp/raft"

// moduleDir returns where the source of a module is.
func moduleDir(module string) (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the source of %s; run this from the jepsen directory: %w", module, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// edited returns, by path, the texts that some edits make of the files under root.
func edited(root string, edits []edit) (map[string]string, error) {
	texts := map[string]string{}
	for _, e := range edits {
		path := filepath.Join(root, e.file)
		if texts[path] == "" {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			texts[path] = string(data)
		}
		if n := strings.Count(texts[path], e.old); n != 1 {
			return nil, fmt.Errorf("a planted bug replaces %q, which %s has %d times; update jepsen/planted.go", e.old, e.file, n)
		}
		texts[path] = strings.Replace(texts[path], e.old, e.new, 1)
	}
	return texts, nil
}

// programs are the binaries of a run.
type programs struct {
	logd string
	// firstLogd, if set, is the one that the nodes start on.
	firstLogd string
	// consumer, if set, runs as the consumer processes in place of this program.
	consumer string
}

// build makes logd in dir, with its crash points, and with a bug unless that is zero.
func build(ctx context.Context, dir string, bug plantedBug) (built programs, _ error) {
	root, err := moduleDir(logdModule)
	if err != nil {
		return built, err
	}
	texts, err := edited(root, bug.edits)
	if err == nil && bug.inRaft != nil {
		err = replaceRaft(texts, root, filepath.Join(dir, "raft-"+bug.name), bug.inRaft)
	}
	if err != nil {
		return built, err
	}
	overlay, replaced := filepath.Join(dir, "overlay.json"), map[string]string{}
	for path, text := range texts {
		replaced[path] = filepath.Join(dir, fmt.Sprint("planted-", len(replaced)))
		err = errors.Join(err, os.WriteFile(replaced[path], []byte(text), 0o600))
	}
	if err := errors.Join(err, writeJSON(overlay, map[string]any{"Replace": replaced})); err != nil {
		return built, err
	}
	built.logd = filepath.Join(dir, "logd")
	if !bug.inConsumers {
		return built, compile(ctx, filepath.Join(root, "cmd", "logd"), built.logd, overlay)
	}
	built.consumer = filepath.Join(dir, "consumer")
	return built, errors.Join(compile(ctx, filepath.Join(root, "cmd", "logd"), built.logd, ""), compile(ctx, filepath.Join(root, "jepsen"), built.consumer, overlay))
}

// compile builds the program whose source is in dir. Overlay may be empty.
func compile(ctx context.Context, dir, binary, overlay string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", "faults", "-ldflags=-w", "-overlay="+overlay, "-o", binary)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", dir, err, out)
	}
	return nil
}

// replaceRaft copies the library to dir, since an overlay cannot reach into the module
// cache. It adds to texts the edits of that copy, and a go.mod that uses it.
func replaceRaft(texts map[string]string, root, dir string, edits []edit) error {
	source, err := moduleDir(raftModule)
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		return err
	}
	inRaft, err := edited(dir, edits)
	if err != nil {
		return err
	}
	maps.Copy(texts, inRaft)
	path := filepath.Join(root, "go.mod")
	goMod, err := os.ReadFile(path)
	texts[path] = fmt.Sprintf("%s\nreplace %s => %q\n", goMod, raftModule, dir)
	return err
}
