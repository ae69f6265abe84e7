//go:build !race

package contract

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/baseline"
)

const module = "github.com/logd/logd"

var supported = []string{".", "api", "client", "client/outbox", "client/sqlsink", "client/webhook", "logdtest"}

// goList runs "go list" in the root of the module.
func goList(args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	return strings.Split(strings.TrimSpace(string(testkit.Must(cmd.Output()))), "\n")
}

// compiled imports what the compiler made of the supported packages and their imports.
var compiled = sync.OnceValue(func() types.Importer {
	args := []string{"-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	for _, dir := range supported {
		args = append(args, path.Join(module, dir))
	}
	files := map[string]string{}
	for _, line := range goList(args...) {
		name, file, _ := strings.Cut(line, "=")
		files[name] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(name string) (io.ReadCloser, error) { return os.Open(files[name]) })
})

func exports(t *testing.T, dir string) *types.Package {
	t.Helper()
	testkit.Must(os.ReadDir(path.Join("../..", dir))) // A cached result of the test then depends on these files.
	pkg, err := compiled().Import(path.Join(module, dir))
	if err != nil {
		t.Fatal(err)
	}
	return pkg
}

func TestTheGoAPIMatchesItsBaseline(t *testing.T) {
	var facts []string
	for _, dir := range supported {
		facts = append(facts, goFacts(exports(t, dir))...)
	}
	for _, fact := range facts {
		if strings.Contains(fact, module) {
			t.Errorf("the API shows a type that is not part of it: %s", fact)
		}
	}
	baseline.Check(t, "testdata/go-api.txt", facts)
}

func TestEveryOtherPackageSaysThatItIsNotForOutsideUse(t *testing.T) {
	const format = `{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}`
	for _, name := range goList("-f", format, "./...") {
		dir := path.Clean("./" + strings.TrimPrefix(name, module))
		folders := strings.Split(dir, "/")
		if slices.Contains(supported, dir) || slices.Contains(folders, "internal") || folders[0] == "e2e" || folders[0] == "examples" {
			continue
		}
		var doc string
		for _, entry := range testkit.Must(os.ReadDir(path.Join("../..", dir))) {
			if strings.HasSuffix(entry.Name(), ".go") {
				doc += testkit.Must(parser.ParseFile(token.NewFileSet(), path.Join("../..", dir, entry.Name()), nil, parser.PackageClauseOnly|parser.ParseComments)).Doc.Text()
			}
		}
		if !strings.Contains(strings.Join(strings.Fields(doc), " "), "not for use outside logd") {
			t.Errorf("%s is neither supported, nor documented as not for use outside logd", dir)
		}
	}
}

// qualify spells out the path of this module's unsupported packages.
func qualify(pkg *types.Package) string {
	if dir, own := strings.CutPrefix(pkg.Path(), module); own && !slices.Contains(supported, path.Clean("./"+dir)) {
		return pkg.Path()
	}
	return pkg.Name()
}

// typeString returns a type without the names of parameters, which may change freely.
func typeString(t types.Type) string {
	sig, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, qualify)
	}
	list := func(tuple *types.Tuple) (spelled []string) {
		for v := range tuple.Variables() {
			spelled = append(spelled, typeString(v.Type()))
		}
		return spelled
	}
	in, out := list(sig.Params()), strings.Join(list(sig.Results()), ", ")
	if sig.Variadic() {
		in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
	}
	if sig.Results().Len() > 1 {
		out = "(" + out + ")"
	}
	return strings.TrimSpace(fmt.Sprintf("func%s(%s) %s", spellParameters(sig.TypeParams()), strings.Join(in, ", "), out))
}

func spellParameters(list *types.TypeParamList) string {
	var spelled []string
	for p := range list.TypeParams() {
		spelled = append(spelled, p.String()+" "+typeString(p.Constraint()))
	}
	if len(spelled) == 0 {
		return ""
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}

func goFacts(pkg *types.Package) []string {
	var l listing
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch subject := pkg.Name() + "." + name; object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add(subject, "const %s = %s", typeString(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add(subject, "var %s", typeString(object.Type()))
		case *types.Func:
			l.add(subject, "%s", typeString(object.Type()))
		case *types.TypeName:
			if named, ok := object.Type().(*types.Named); ok {
				l.namedType(subject, named)
			} else {
				l.add(subject, "alias of %s", typeString(types.Unalias(object.Type())))
			}
		}
	}
	return l
}

func (l *listing) namedType(subject string, t *types.Named) {
	kind := "type" + spellParameters(t.TypeParams())
	switch under := t.Underlying().(type) {
	case *types.Struct:
		l.add(subject, "%s struct", kind)
		for i := range under.NumFields() {
			if f := under.Field(i); f.Exported() && f.Embedded() {
				l.add(subject, "embeds %s", typeString(f.Type()))
			} else if name, ok := reflect.StructTag(under.Tag(i)).Lookup("json"); f.Exported() && ok {
				l.add(subject, "field %s %s, in JSON %s", f.Name(), typeString(f.Type()), name)
			} else if f.Exported() {
				l.add(subject, "field %s %s", f.Name(), typeString(f.Type()))
			}
		}
	case *types.Interface:
		l.add(subject, "%s interface", kind)
		if !slices.ContainsFunc(slices.Collect(under.Methods()), func(m *types.Func) bool { return !m.Exported() }) {
			l.add(subject, "users can implement it")
			for m := range under.Methods() {
				l.add(subject, "demands %s", m.Name())
			}
		}
	default:
		l.add(subject, "%s %s", kind, typeString(under))
	}
	// Users compare and key by the structs that they fill in, and not by handles.
	if s, ok := t.Underlying().(*types.Struct); ok && types.Comparable(t) && slices.ContainsFunc(slices.Collect(s.Fields()), (*types.Var).Exported) {
		l.add(subject, "comparable")
	}
	values := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{values, types.NewMethodSet(types.NewPointer(t))} {
		for m := range set.Methods() {
			receiver := "method"
			if values.Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
				receiver = "pointer method"
			}
			if m.Obj().Exported() {
				l.add(subject, "%s %s%s", receiver, m.Obj().Name(), strings.TrimPrefix(typeString(m.Type()), "func"))
			}
		}
	}
}

func TestABreakOfTheGoAPIIsCaught(t *testing.T) {
	const source = `package p
		const Word = "a"
		type Key struct{ Name string; hidden int }
		func (k Key) Len() int
		type Open interface{ A() }
		type Sealed interface{ C(); sealed() }
		func Find[T any](name string, rest ...int) (T, error) { panic(0) }`
	facts := func(source string) []string {
		files := token.NewFileSet()
		return goFacts(testkit.Must((&types.Config{IgnoreFuncBodies: true}).Check("p", files, []*ast.File{testkit.Must(parser.ParseFile(files, "p.go", source, 0))}, nil)))
	}
	for _, c := range []struct {
		breaks   bool
		from, to string
	}{
		{true, `"a"`, `"b"`},
		{true, "Name string", "Title string"},
		{true, "Name string", "Name int"},
		{true, "hidden int", "hidden []int"},
		{true, "k Key", "k *Key"},
		{true, "A()", "A(); B()"},
		{true, "A()", "A(); b()"},
		{true, "...int", "[]int"},
		{true, "T any", "T comparable"},
		{true, "func Find", "func find"},
		{false, "hidden int", "Size int"},
		{false, "C()", "C(); D()"},
		{false, "Len() int", "Len() (n int); func (*Key) Grow()"},
	} {
		wantChange(t, c.from+" to "+c.to, c.breaks, facts(source), facts(strings.Replace(source, c.from, c.to, 1)))
	}
}
