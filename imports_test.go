package logd_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

const module = "github.com/logd/logd"

// A layer is a folder, with all beneath it that is no layer of its own. Its packages
// may import each other, the layers that it lists, and the shared layers.
type layer struct{ folder, imports string }

// shared is the layers at the bottom, which every layer above them may import.
const shared = "internal/protocol/kafkagroups internal/protocol/policy internal/protocol/reads internal/protocol/access internal/protocol/encoded internal/protocol/validate internal/sys api internal/jsonform"

// layers goes from top to bottom. A layer lists only those that come after it.
var layers = []layer{
	{"tools", ""},
	{"e2e/simulation", "internal/archive/bucket/buckettest internal/archive/restore httpapi client internal/rpc internal/server internal/archive internal/cluster internal/store internal/protocol"},
	{"cmd/logd/internal/cli/clitest", "internal/testkit cmd/logd client"},
	{"internal/testkit/consumertest", "internal/testkit consumers log fsm/command internal/store"},
	{"internal/archive/bucket/buckettest", "internal/testkit internal/archive"},
	{"internal/testkit", "internal/archive internal/cluster"},
	{"examples", ". client"},
	{"cmd/logd", "internal/archive/restore internal/archive . client internal/rpc internal/server internal/cluster partitions internal/protocol"},
	{"logdtest", ". client internal/rpc internal/protocol"},
	{".", "kafkaapi internal/archive httpapi client internal/rpc internal/server internal/cluster internal/protocol"},
	{"httpapi", "internal/protocol"},
	{"kafkaapi", "internal/protocol"},
	{"client", "internal/rpc internal/protocol"},
	{"internal/rpc", "internal/protocol"},
	{"internal/server", "internal/archive internal/cluster fsm compaction consumers schedules log partitions fsm/command internal/store internal/protocol"},
	{"internal/archive/restore", "internal/archive internal/cluster fsm schedules log fsm/command internal/store"},
	{"internal/archive", "internal/cluster fsm/command internal/store"},
	{"internal/cluster", "internal/store"},
	{"fsm", "compaction consumers schedules log partitions fsm/command internal/store"},
	{"compaction", "consumers log fsm/command"},
	{"consumers", "log partitions fsm/command internal/store"},
	{"schedules", "log internal/store"},
	{"log", "partitions internal/store"},
	{"partitions", "internal/store"},
	{"fsm/command", ""},
	{"internal/store", ""},
	{"internal/protocol", ""},
	{"internal/protocol/kafkagroups", ""},
	{"internal/protocol/policy", ""},
	{"internal/protocol/reads", ""},
	{"internal/protocol/access", ""},
	{"internal/protocol/encoded", ""},
	{"internal/protocol/validate", ""},
	{"internal/sys", ""},
	{"api", ""},
	{"internal/jsonform", ""},
}

// onlyIn confines a library to the layers that know it.
var onlyIn = map[string]string{
	"github.com/hashicorp/raft":      "internal/cluster",
	"github.com/cockroachdb/pebble":  "internal/cluster fsm internal/store internal/testkit/consumertest e2e/simulation",
	"github.com/gorilla/mux":         "httpapi",
	"github.com/twmb/franz-go":       "kafkaapi",
	"github.com/spf13/cobra":         "cmd/logd",
	"modernc.org/sqlite":             "examples",
	"github.com/jackc/pgx":           "",
	"github.com/getkin/kin-openapi":  "",
	"github.com/nats-io/nats-server": "",
}

// usesStandardJSON reports whether a package may import encoding/json instead of the one
// JSON library. The client needs it for users' own types, the examples are users' code,
// and the tests' helpers read replies as an independent program would.
func usesStandardJSON(pkg string) bool {
	return pkg == "client" || strings.HasPrefix(pkg, "examples/") || strings.HasPrefix(pkg, "internal/testkit") || strings.HasSuffix(pkg, "/clitest")
}

// deterministic is the layers of the state machine, which may not draw random numbers.
const deterministic = "fsm fsm/command compaction consumers schedules log partitions"

func listed(list, folder string) bool { return slices.Contains(strings.Fields(list), folder) }

// layerOf returns the index of the innermost layer that holds pkg, or -1.
func layerOf(pkg string) int {
	for {
		i := slices.IndexFunc(layers, func(l layer) bool { return l.folder == pkg })
		if i >= 0 || !strings.Contains(pkg, "/") {
			return i
		}
		pkg = pkg[:strings.LastIndex(pkg, "/")]
	}
}

// importsByPackage leaves out tests, and the modules that lie within this one.
func importsByPackage(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	testkit.Check(t, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if _, err := os.Stat(filepath.Join(path, "go.mod")); d.IsDir() && (err == nil || d.Name()[0] == '.' || d.Name() == "testdata") {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		pkg := filepath.ToSlash(filepath.Dir(path))
		for _, spec := range testkit.Must(parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)).Imports {
			if imported := strings.Trim(spec.Path.Value, `"`); !slices.Contains(imports[pkg], imported) {
				imports[pkg] = append(imports[pkg], imported)
			}
		}
		return nil
	}))
	if len(imports) < len(layers) {
		t.Fatalf("found only %d packages", len(imports))
	}
	return imports
}

func ownPackage(path string) (string, bool) {
	if path == module {
		return ".", true
	}
	return strings.CutPrefix(path, module+"/")
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		from := layerOf(pkg)
		if from < 0 {
			t.Errorf("%s is in no layer", pkg)
			continue
		}
		for _, path := range imports {
			if own, ok := ownPackage(path); ok {
				to := layerOf(own)
				if to < from || to > from && !listed(layers[from].imports+" "+shared, layers[to].folder) {
					t.Errorf("%s may not import %s", pkg, own)
				}
			}
			for library, users := range onlyIn {
				if strings.HasPrefix(path, library) && !listed(users, layers[from].folder) {
					t.Errorf("%s may not import %s", pkg, path)
				}
			}
			if path == "encoding/json" && !usesStandardJSON(pkg) {
				t.Errorf("%s may not import %s: use github.com/go-json-experiment/json", pkg, path)
			}
			if listed(deterministic, layers[from].folder) && strings.Contains(path, "/rand") {
				t.Errorf("%s is part of the state machine, and may not import %s", pkg, path)
			}
		}
	}
}

func TestTheClientLinksNeitherPebbleNorRaft(t *testing.T) {
	imports := importsByPackage(t)
	for todo := []string{"client", "client/outbox", "client/sqlsink", "client/webhook"}; len(todo) > 0; todo = todo[1:] {
		for _, path := range imports[todo[0]] {
			if own, ok := ownPackage(path); ok && !slices.Contains(todo, own) {
				todo = append(todo, own)
			}
			if strings.Contains(path, "pebble") || strings.Contains(path, "hashicorp") {
				t.Errorf("the client reaches %s through %s", path, todo[0])
			}
		}
	}
}
