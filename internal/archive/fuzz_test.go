package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/minio/minlz"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

// oneObject is a bucket that has the same object under every key.
type oneObject struct {
	bucket.Bucket
	body []byte
}

func (b *oneObject) Put(_ context.Context, _ string, body io.Reader, _ int64) (err error) {
	b.body, err = io.ReadAll(body)
	return err
}

func (b *oneObject) Get(context.Context, string, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b.body)), nil
}

// FuzzObject reads its input as a list of names, and as each kind of object, with the checksum that
// fits it. A base is a snapshot stream, which has its own target.
func FuzzObject(f *testing.F) {
	start, middle, end := Link{1, 0xa}, Link{4, 0xb}, Link{9, 0xc}
	f.Add([]byte(strings.Join([]string{
		Object{Link: start, Position: 1, Time: 1000}.key("h", baseFolder),
		Object{Link: middle, Position: 2, Time: 2000}.key("h", baseFolder),
		Object{After: start, Link: middle, Position: 2, Time: 2000}.key("h", logFolder),
		Object{After: middle, Link: end, Position: 7, Time: 3000}.key("h", logFolder),
		Object{After: Link{Index: 2}, Link: middle}.key("h", erasureFolder),
	}, "\n")))
	f.Add(appendEntry(appendEntry(nil, Entry{Term: 2}), Entry{Term: 300, Data: []byte("commands")}))
	erasures := new(oneObject)
	testkit.Must(putErasures(f.Context(), erasures, "h", []command.ArchivedErasure{{Index: 3, Topic: "t", Key: []byte("\xffk"), Through: 2}}))
	f.Add(erasures.body)
	records := []byte("\x07\x02\x00a\x01\x02\x00b\xac\x02\x01\x00")
	f.Add(records)
	f.Add(segmentOf(bytes.Repeat(records, 20)))

	f.Fuzz(func(t *testing.T, data []byte) {
		checkNames(t, strings.Split(string(data), "\n"))
		checkEntries(t, data)
		checkErasures(t, data)
		checkSegment(t, data)
		checkSegment(t, segmentOf(data))
	})
}

// checkNames wants every range to be an unbroken chain.
func checkNames(t *testing.T, keys []string) {
	slices.Sort(keys)
	var l Listing
	for folder, objects := range map[string]*[]Object{baseFolder: &l.Bases, logFolder: &l.Logs, erasureFolder: &l.Erasures} {
		for _, key := range keys {
			if o, ours, _ := parseObject("h", folder, bucket.Object{Key: key}); ours {
				*objects = append(*objects, o)
			}
		}
	}
	for _, r := range l.Ranges() {
		at := r.Bases[0].Link
		for _, o := range r.Logs {
			if o.After != at || o.Index <= at.Index {
				t.Fatalf("%s follows %v", o.Key, at)
			}
			at = o.Link
		}
	}
}

func checkEntries(t *testing.T, body []byte) {
	var o Object
	var want []Entry
	in := encoded.Decoder{Rest: body}
	for len(in.Rest) > 0 {
		e := Entry{Index: o.Index + 1, Term: in.Uint(), Data: in.Bytes()}
		want, o.Link = append(want, e), o.next(e)
	}
	got, err := ReadEntries(t.Context(), &oneObject{body: body}, o)
	if in.Bad != errors.Is(err, bucket.ErrDamaged) || !in.Bad && !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
	if err != nil || len(body) == 0 {
		return
	}
	var merged []byte
	for _, e := range got {
		merged = appendEntry(merged, e)
	}
	testkit.Must(ReadEntries(t.Context(), &oneObject{body: merged}, o))
	for _, damaged := range [][]byte{merged[:len(merged)-1], appendEntry(merged, Entry{})} {
		if _, err := ReadEntries(t.Context(), &oneObject{body: damaged}, o); !errors.Is(err, bucket.ErrDamaged) {
			t.Fatalf("%x passes for %x: %v", damaged, merged, err)
		}
	}
}

func checkErasures(t *testing.T, body []byte) {
	b := &oneObject{body: body}
	erasures, err := ReadErasures(t.Context(), b, Object{Link: Link{Sum: xxhash.Sum64(body)}})
	if err != nil && !errors.Is(err, bucket.ErrDamaged) {
		t.Fatal(err)
	}
	if len(erasures) == 0 {
		return
	}
	again := testkit.Must(ReadErasures(t.Context(), b, testkit.Must(putErasures(t.Context(), b, "h", erasures))))
	if !slices.EqualFunc(again, erasures, func(a, b command.ArchivedErasure) bool {
		return a.Index == b.Index && a.Topic == b.Topic && bytes.Equal(a.Key, b.Key) && a.Through == b.Through
	}) {
		t.Fatalf("%+v came back as %+v", erasures, again)
	}
}

func segmentOf(records []byte) []byte {
	return testkit.Must(minlz.AppendEncoded([]byte{1}, records, minlz.LevelFastest))
}

// checkSegment wants a cold segment that decodes to have each of its records, so that it can be rewritten.
func checkSegment(t *testing.T, object []byte) {
	var positions []api.Position
	if len(object) > 0 {
		records, _ := encoded.DecompressBlock(nil, object[1:])
		var p api.Position
		for in := (encoded.Decoder{Rest: records}); len(in.Rest) > 0; in.Bytes() {
			p += api.Position(in.Uint())
			positions = append(positions, p)
		}
	}
	s := log.Segment{Records: int64(len(positions)), Checksum: xxhash.Sum64(object)}
	data, err := s.Decode(object)
	if err != nil {
		return
	}
	draft, err := data.Rewrite(s, positions)
	testkit.Check(t, err)
	object = testkit.Must(draft.Encode())
	if _, err := draft.Decode(object); err != nil {
		t.Fatal(err)
	}
}
