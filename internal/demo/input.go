package demo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// The input is held in memory, and should go through in less than a minute.
const (
	maxInputBytes = 256 << 20
	maxRecords    = 500_000
)

// OrderKey is the field by which [Orders] are counted unless another is named.
const OrderKey = "product"

// Orders returns made-up orders as NDJSON, the same each time.
func Orders() io.Reader {
	products := []string{"coffee", "tea", "cocoa", "sugar", "pepper", "vanilla", "cinnamon", "saffron"}
	random := rand.New(rand.NewPCG(1, 2))
	var lines bytes.Buffer
	for order := range 20_000 {
		fmt.Fprintf(&lines, `{"order":%d,"customer":"customer-%d","product":%q,"cents":%d}`+"\n",
			order+1, 1+random.IntN(500), products[random.IntN(1+random.IntN(len(products)))], 100+random.IntN(5000))
	}
	return &lines
}

// Read returns a record for each line of NDJSON, with the field at a dotted path
// as its key. It checks all that the cluster would, and names the first bad line.
func Read(r io.Reader, path string) ([]api.Draft, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInputBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("the demo takes up to %d MiB; give it the first lines, with `head`", maxInputBytes>>20)
	}
	if data, err = asUTF8(data); err != nil {
		return nil, err
	}
	newline := []byte("\n")
	if !bytes.Contains(bytes.TrimSpace(data), newline) {
		newline = []byte("\r")
	}
	var records []api.Draft
	number := 0
	for line := range bytes.SplitSeq(data, newline) {
		number++
		// Files that were joined have a byte order mark each.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		if len(records) == maxRecords {
			return nil, fmt.Errorf("the demo takes up to %s records; give it the first lines, with `head`", Number(maxRecords))
		}
		record, err := parse(line, path)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		records = append(records, record)
	}
	if len(records) == 0 {
		return nil, errors.New("it holds no records; each line must be one JSON object")
	}
	return records, nil
}

// asUTF8 converts UTF-16, with a byte order mark or without. JSON begins with an
// ASCII character, so a zero among the first two bytes gives it away.
func asUTF8(data []byte) ([]byte, error) {
	order := unicode.LittleEndian
	switch {
	case len(data) < 2:
		return data, nil
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0:
		order = unicode.BigEndian
	case data[0] == 0xff && data[1] == 0xfe, data[1] == 0:
	default:
		return data, nil
	}
	return unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
}

func parse(line []byte, path string) (api.Draft, error) {
	record := api.Draft{Topic: topic, Value: line, JSON: true}
	switch {
	case line[0] == '[':
		return record, errors.New("it begins a JSON array, but each line must be one JSON object; `jq -c '.[]'` converts an array")
	case string(line) == "{":
		return record, errors.New("its JSON object goes on over several lines; `jq -c .` puts each on one")
	case line[0] != '{':
		return record, fmt.Errorf("%.40q is not a JSON object", line)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil {
		return record, fmt.Errorf("it is not one JSON object: %w", err)
	}
	value, err := lookUp(fields, path)
	if err != nil {
		return record, err
	}
	switch record.Key = string(value); value[0] {
	case '"':
		_ = json.Unmarshal(value, &record.Key) // The whole line has been checked.
	case '{', '[', 'n':
		record.Key = ""
	}
	if record.Key == "" {
		return record, fmt.Errorf("field %q is %#.40q, which cannot be a key; name one that holds text or a number", path, []byte(value))
	}
	if _, err := wire.CheckCommit(&api.Commit{Records: []api.Draft{record}}); err != nil {
		_, reason, _ := strings.Cut(err.Error(), "records[0].")
		return record, errors.New(reason)
	}
	return record, nil
}

// lookUp returns the field at a dotted path. A name may have dots of its own.
func lookUp(fields map[string]json.RawMessage, path string) (json.RawMessage, error) {
	rest := path
descend:
	for fields[rest] == nil {
		for i := range len(rest) {
			var inner map[string]json.RawMessage
			if rest[i] == '.' && json.Unmarshal(fields[rest[:i]], &inner) == nil && inner != nil {
				fields, rest = inner, rest[i+1:]
				continue descend
			}
		}
		names := slices.Sorted(maps.Keys(fields))
		const shown = 40
		where := strings.TrimSuffix(strings.TrimSuffix(path, rest), ".")
		if where == "" {
			where = "the line"
		}
		return nil, fmt.Errorf("it has no field %q; %s has %.40q", path, where, names[:min(len(names), shown)])
	}
	return fields[rest], nil
}
