package httpwire

import (
	"fmt"
	"math"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/validate"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

// decodeQuery reads the parameters in order, so that it reports the first bad one.
// Unlike [url.ParseQuery], it treats a semicolon as ordinary text.
func decodeQuery(query string, v reflect.Value, fields []Field) *jsonform.Error {
	seen := make([]bool, len(fields))
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		rawName, rawText, assigned := strings.Cut(pair, "=")
		name, err1 := url.QueryUnescape(rawName)
		text, err2 := url.QueryUnescape(rawText)
		if err1 != nil || err2 != nil {
			return jsonform.Errorf("%.80q holds a malformed escape; write a percent sign as %%25", pair).In(rawName)
		}
		i := indexOf(fields, name)
		if i < 0 {
			return jsonform.Unknown("parameter", namesOf(fields)).In(name)
		}
		fv := v.FieldByIndex(fields[i].Index)
		if fields[i].Base64 {
			key, err := jsonform.DecodeKey(strings.ReplaceAll(text, " ", "+")) // The plus signs need not be escaped.
			if err != nil {
				return err.In(name)
			}
			text, i = key, i-1 // The field before is the same key, as text.
		}
		if isFlag := !assigned && fv.Kind() == reflect.Bool; text == "" && !isFlag && !isContinuation(name) {
			return errEmpty().In(name)
		}
		if err := setParameter(&fields[i], fv, text, seen[i]); err != nil {
			return err.In(name)
		}
		seen[i] = true
	}
	return nil
}

// isContinuation reports whether a parameter may be empty, as it is for the first page
// of a loop over pages.
func isContinuation(name string) bool { return name == "cursor" || name == "after_key" }

func setParameter(f *Field, v reflect.Value, text string, seen bool) *jsonform.Error {
	if v.Kind() == reflect.Slice {
		v.Grow(1)
		v.SetLen(v.Len() + 1)
		return parseScalar(v.Index(v.Len()-1), text)
	}
	if seen {
		return jsonform.Repeated()
	}
	if err := parseScalar(v, text); err != nil || !v.IsZero() {
		return err
	}
	return f.checkZero()
}

// parseScalar sets v from its text in a URL or in JSON.
func parseScalar(v reflect.Value, text string) *jsonform.Error {
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return parseScalar(v.Elem(), text)
	case v.Type() == timeType:
		t, err := jsonform.ParseTime(text)
		if err == nil && t.IsZero() { // The zero time would mean "not given".
			return jsonform.Errorf("%s is negative; times count from 1970", text)
		}
		v.Set(reflect.ValueOf(t))
		return err
	case v.Type() == durationType:
		d, err := jsonform.ParseDuration(text)
		v.SetInt(int64(d))
		return err
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil && text != "" {
			return jsonform.Errorf("%.40q is neither true nor false", text)
		}
		v.SetBool(b || text == "")
	case v.CanInt():
		n, err := jsonform.ParseUint(text, math.MaxInt64>>(64-v.Type().Bits()))
		v.SetInt(int64(n))
		return err
	case v.CanUint():
		n, err := jsonform.ParseUint(text, math.MaxUint64>>(64-v.Type().Bits()))
		v.SetUint(n)
		return err
	default:
		panic(fmt.Sprintf("%s has no text form", v.Type()))
	}
	return nil
}

func formatScalar(v reflect.Value) string {
	switch x := reflect.Indirect(v).Interface().(type) {
	case time.Time:
		return x.UTC().Format(time.RFC3339Nano)
	case time.Duration:
		return jsonform.FormatDuration(x)
	default:
		return fmt.Sprint(x)
	}
}

func encodeQuery(v reflect.Value, fields []Field) string {
	query := url.Values{}
	for _, f := range fields {
		switch fv := v.FieldByIndex(f.Index); {
		case f.Base64: // A URL can hold any bytes under the plain name.
		case fv.Kind() == reflect.Slice:
			for i := range fv.Len() {
				query.Add(f.Name, formatScalar(fv.Index(i)))
			}
		case !fv.IsZero() && (fv.Type() != timeType || !fv.Interface().(time.Time).IsZero()):
			query.Add(f.Name, formatScalar(fv))
		}
	}
	return query.Encode()
}

func encodePath(path string, v reflect.Value, fields []Field) (string, error) {
	for _, f := range fields {
		text := formatScalar(v.FieldByIndex(f.Index))
		if text == "" {
			return "", validate.Name(f.Name, text)
		}
		path = strings.Replace(path, "{"+f.Name+"}", url.PathEscape(text), 1)
	}
	return path, nil
}

func decodePath(vars map[string]string, v reflect.Value, fields []Field) *jsonform.Error {
	for _, f := range fields {
		text, err := url.PathUnescape(vars[f.Name])
		if err != nil {
			return jsonform.Errorf("%.80q holds a malformed escape", vars[f.Name]).In(f.Name)
		}
		if err := parseScalar(v.FieldByIndex(f.Index), text); err != nil {
			return err.In(f.Name)
		}
	}
	return nil
}
