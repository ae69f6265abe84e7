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
)

const module = "github.com/logd/logd"

// mayImport lists, for each package, what it may import from this module beside
// api and internal/protocol/wire. An entry that ends in "/" stands for all beneath it.
var mayImport = map[string]string{
	"cmd/logd":               ". client client/ internal/server/auth internal/server/certs cmd/logd/internal/demo internal/server/engine cmd/logd/internal/input internal/jsonform internal/rpc internal/cluster/replica internal/cluster/snapshot internal/sys/wholefile internal/protocol/httpwire",
	"cmd/logd/internal/demo": "client internal/sys/child cmd/logd/internal/input internal/rpc partitions",
	"logdtest":               ". client internal/rpc",
	".":                      "client httpapi internal/server/auth internal/server/certs internal/server/engine internal/rpc internal/server/metrics internal/cluster/replica",
	"httpapi":                "httpapi/internal/console internal/jsonform httpapi/internal/openapi internal/protocol/httpwire",

	"examples/orders": ". client client/sqlsink",

	"internal/server/auth":    "internal/server/reload",
	"internal/server/certs":   "internal/server/reload internal/sys/wholefile",
	"cmd/logd/internal/input": "",
	"internal/server/metrics": "internal/server/engine",
	"internal/server/reload":  "",
	"internal/sys/wholefile":  "",

	"client":                   "internal/rpc client/internal/inmemory client/internal/runner internal/protocol/httpwire",
	"client/sqlsink":           "client internal/rpc client/internal/runner",
	"client/webhook":           "client client/internal/runner",
	"client/internal/inmemory": "internal/rpc client/internal/runner",
	"client/internal/runner":   "internal/rpc",
	"internal/rpc":             "",

	"internal/server/engine":     "compaction consumers consumers/queue fsm internal/cluster/replica internal/store log partitions",
	"internal/cluster/replica":   "fsm internal/cluster/replica/ internal/store",
	"internal/cluster/logstore":  "internal/store",
	"internal/cluster/peer":      "",
	"internal/cluster/snapshot":  "internal/store",
	"internal/cluster/transport": "internal/cluster/peer",

	"fsm":             "compaction consumers consumers/queue internal/store log",
	"compaction":      "consumers log",
	"consumers/queue": "consumers internal/store log",
	"consumers":       "internal/store log partitions",
	"log":             "internal/store partitions",
	"partitions":      "internal/store",
	"internal/store":  "",

	"httpapi/internal/openapi":   "internal/protocol/httpwire",
	"internal/protocol/httpwire": "internal/jsonform",
	"internal/protocol/wire":     "",
	"api":                        "internal/jsonform",
	"internal/jsonform":          "",

	"internal/testkit/baseline": "",
	"internal/sys/child":        "",
	"httpapi/internal/console":  "",
	"tools/dist":                "",
	"internal/testkit/proctest": "internal/sys/child internal/cluster/peer",
	"internal/testkit/plain":    "",
}

// onlyIn confines a library to the packages that know it.
var onlyIn = map[string]string{
	"github.com/hashicorp/raft":      "internal/cluster/replica internal/cluster/replica/",
	"github.com/cockroachdb/pebble":  "fsm internal/cluster/replica internal/cluster/replica/ internal/store",
	"github.com/gorilla/mux":         "httpapi",
	"github.com/spf13/cobra":         "cmd/logd",
	"github.com/jackc/pgx":           "",
	"modernc.org/sqlite":             "examples/orders",
	"github.com/getkin/kin-openapi":  "",
	"github.com/nats-io/nats-server": "",
}

// deterministic is the packages of the state machine, which may not draw random numbers.
const deterministic = "fsm compaction consumers consumers/queue log partitions"

func listed(list, pkg string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(entry string) bool {
		return entry == pkg || strings.HasSuffix(entry, "/") && strings.HasPrefix(pkg, entry)
	})
}

// importsByPackage leaves out tests, and the modules that lie within this one.
func importsByPackage(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if _, err := os.Stat(filepath.Join(path, "go.mod")); d.IsDir() && (err == nil || d.Name()[0] == '.' || d.Name() == "testdata") {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := filepath.ToSlash(filepath.Dir(path))
		for _, spec := range file.Imports {
			imports[pkg] = append(imports[pkg], strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	})
	if err != nil || len(imports) < len(strings.Fields(deterministic)) {
		t.Fatalf("found %d packages: %v", len(imports), err)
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
		allowed, known := mayImport[pkg]
		if !known {
			t.Errorf("%s is missing from the table of imports", pkg)
		}
		for _, path := range slices.Compact(slices.Sorted(slices.Values(imports))) {
			if own, ok := ownPackage(path); ok && !listed(allowed+" api internal/protocol/wire", own) {
				t.Errorf("%s may not import %s", pkg, own)
			}
			for library, users := range onlyIn {
				if strings.HasPrefix(path, library) && !listed(users, pkg) {
					t.Errorf("%s may not import %s", pkg, path)
				}
			}
			if listed(deterministic, pkg) && strings.Contains(path, "/rand") {
				t.Errorf("%s is part of the state machine, and may not import %s", pkg, path)
			}
		}
	}
}

func TestTheClientLinksNeitherPebbleNorRaft(t *testing.T) {
	imports := importsByPackage(t)
	for todo := []string{"client", "client/sqlsink", "client/webhook"}; len(todo) > 0; todo = todo[1:] {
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
