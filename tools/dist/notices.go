package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices returns the licences of all that is linked into logd when it is built in
// env. Most of them ask to travel with a binary.
func notices(env []string) ([]byte, error) {
	list := exec.Command("go", "list", "-deps", "-f",
		"{{if .Standard}}Go\t{{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}\t{{.Module.Dir}}{{end}}", "./cmd/logd")
	list.Env, list.Stderr = env, os.Stderr
	listed, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	text := []byte("logd contains the following software. A module's source is at its path, in the version given.\n")
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
		module, dir, ok := strings.Cut(strings.TrimSpace(line), "\t")
		if !ok {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenceFile.MatchString(e.Name()) })
		if len(entries) == 0 && module != "Go" { // Some packages of Go keep its licence elsewhere.
			return nil, fmt.Errorf("%s has no licence file", module)
		}
		text = fmt.Appendf(text, "\n==== %s\n", module)
		for _, e := range entries {
			content, err := os.ReadFile(filepath.Join(dir, e.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "\n%s", content)
		}
	}
	return text, nil
}
