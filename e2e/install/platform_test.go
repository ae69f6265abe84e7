//go:build !race

package install

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// The four platforms of "make dist" have two systems and two processors between them.
func TestLogdTypeChecksOnTheOtherSystemAndProcessor(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads all of logd's dependencies")
	}
	goos, goarch := "darwin", "arm64"
	if runtime.GOOS == goos {
		goos = "linux"
	}
	if runtime.GOARCH == goarch {
		goarch = "amd64"
	}
	list := run(t, root, []string{"GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"},
		"go", "list", "-deps", "-json=ImportPath,ImportMap,Dir,GoFiles,Standard", "./cmd/logd", "./logdtest", "./client/...")

	files := token.NewFileSet()
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	for packages := json.NewDecoder(strings.NewReader(list)); packages.More(); {
		var p struct {
			ImportPath, Dir string
			ImportMap       map[string]string
			GoFiles         []string
			Standard        bool
		}
		if testkit.MustSucceed(packages.Decode(&p)); p.ImportPath == "unsafe" {
			continue
		}
		var syntax []*ast.File
		for _, name := range p.GoFiles {
			syntax = append(syntax, testkit.Must(parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)))
		}
		config := types.Config{
			IgnoreFuncBodies: p.Standard, Sizes: types.SizesFor("gc", goarch),
			Importer: importerFunc(func(path string) (*types.Package, error) {
				if vendored, ok := p.ImportMap[path]; ok {
					path = vendored
				}
				return checked[path], nil // The list has each package after its imports.
			}),
		}
		var err error
		if checked[p.ImportPath], err = config.Check(p.ImportPath, files, syntax, nil); err != nil {
			t.Fatalf("on %s/%s: %v", goos, goarch, err)
		}
	}
	if checked[module+"/cmd/logd"] == nil {
		t.Error("the command was not checked")
	}
}
