package openapi

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/logd/logd/internal/protocol/httpwire"
)

// commonFields describes the fields that mean the same in many messages, and that need
// no comment in Go. A field's own comment takes precedence.
var commonFields = map[string]string{
	"attempts":        "How many times the record has failed.",
	"created":         "Whether this request created it.",
	"error":           "What went wrong.",
	"head":            "The last position in the log, as of this reply.",
	"high_water_mark": "The last position given to the topic.",
	"history":         "The ID of the current history, which a restore changes.",
	"host":            "The machine that the instance runs on, for reports.",
	"import":          "The import's name, which its sender chooses.",
	"instance":        "The name of one process.",
	"lease":           "A lease's opaque token.",
	"limit":           "The most to return. The default is 500, and the limit 10,000.",
	"lineage":         "The history before each restore, oldest first.",
	"max_bytes":       "Bounds the page, up to 16 MiB. A page holds at least one record, however large.",
	"members":         "One entry for each member.",
	"min_bytes":       "With `wait`, how much must be ready. The default is 1.",
	"more":            "Whether there is another page.",
	"name":            "Its name.",
	"partition":       "The partition's number, from 0.",
	"receipts":        "The receipts of deliveries.",
	"record":          "The record.",
	"records":         "The records, in position order.",
	"topic":           "The topic's name.",
	"until":           "The last position to read.",
	"wait":            "How long to hold the reply while there is nothing to return, up to 60s.",
}

// comments holds what the Go source says and reflection cannot see.
type comments struct {
	// text has the comments of "pkg.Type" and "pkg.Type.Field".
	text map[string]string
	// enums has the string constants of each "api.Type", and values has them all by name.
	enums  map[string][]constant
	values map[string]string
}

type constant struct{ name, value, comment string }

func readComments(paths []string) (*comments, error) {
	c := &comments{text: map[string]string{}, enums: map[string][]constant{}, values: map[string]string{"nil": "null"}}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				for _, spec := range decl.Specs {
					c.add(file.Name.Name+".", decl, spec)
				}
			}
		}
	}
	return c, nil
}

func (c *comments) add(pkg string, decl *ast.GenDecl, spec ast.Spec) {
	switch spec := spec.(type) {
	case *ast.TypeSpec:
		c.text[pkg+spec.Name.Name], _, _ = strings.Cut(decl.Doc.Text(), "\n\n")
		if s, ok := spec.Type.(*ast.StructType); ok {
			for _, f := range s.Fields.List {
				for _, name := range f.Names {
					c.text[pkg+spec.Name.Name+"."+name.Name] = cmp.Or(f.Comment, f.Doc).Text()
				}
			}
		}
	case *ast.ValueSpec:
		if typ, ok := spec.Type.(*ast.Ident); ok && decl.Tok == token.CONST && pkg == "api." {
			name := spec.Names[0].Name
			c.values[name], _ = strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			c.enums[pkg+typ.Name] = append(c.enums[pkg+typ.Name], constant{name, c.values[name], cmp.Or(spec.Comment, spec.Doc).Text()})
		}
	}
}

// field describes a field by its own comment, its name or its type's comment.
func (c *comments) field(f httpwire.Field) string {
	if f.Base64 {
		return "`" + strings.TrimSuffix(f.Name, "_base64") + "` in base64, for a key that is empty or not UTF-8."
	}
	own := c.text[f.Owner.String()+"."+f.GoName]
	if own == "" && commonFields[f.Name] != "" {
		return commonFields[f.Name]
	}
	return c.translate(cmp.Or(own, c.text[strings.TrimPrefix(f.Type.String(), "*")]), f.Owner)
}

// constant describes one value of an enumeration, starting with the value.
func (c *comments) constant(k constant) string {
	if strings.HasPrefix(k.comment, k.name+" ") {
		return c.translate(k.comment, nil)
	}
	return strings.TrimSuffix("`"+k.value+"`: "+c.translate(k.comment, nil), ": ")
}

var goName = regexp.MustCompile(`\[?(?:api\.)?(\w+)\]?`)

// translate joins a comment's lines. It replaces the Go names of constants, and of the
// fields of owner if that is not nil, with their JSON names.
func (c *comments) translate(comment string, owner reflect.Type) string {
	return goName.ReplaceAllStringFunc(strings.Join(strings.Fields(comment), " "), func(word string) string {
		name := goName.FindStringSubmatch(word)[1]
		if owner != nil {
			for _, f := range fieldsOf(owner) {
				if f.GoName == name && !f.Base64 {
					return "`" + f.Name + "`"
				}
			}
		}
		if value, ok := c.values[name]; ok {
			return "`" + value + "`"
		}
		return word
	})
}
