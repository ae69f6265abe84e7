package main

import (
	"testing"

	"github.com/logd/logd/api"
)

func TestAGrownLogNoticesARecordThatIsChangedOrMisplaced(t *testing.T) {
	g := &growingLog{cluster: new(cluster), shape: shape{topics: 2, distinct: true}, names: []string{"a", "b"}, firsts: []api.Position{101, 1}}
	g.taken.Store(2 * batchRecords)
	good := func() api.Record {
		_, value := generate(nil, 105)
		return api.Record{Topic: "b", Position: 6, Key: distinctKey(105), Value: value}
	}
	if err := g.check(good(), nil); err != nil {
		t.Fatal(err)
	}
	for name, damage := range map[string]func(*api.Record){
		"topic":     func(r *api.Record) { r.Topic = "a" },
		"position":  func(r *api.Record) { r.Position++ },
		"key":       func(r *api.Record) { r.Key = distinctKey(106) },
		"value":     func(r *api.Record) { r.Value[200]++ },
		"unwritten": func(r *api.Record) { _, r.Value = generate(nil, 200) },
	} {
		r := good()
		if damage(&r); g.check(r, nil) == nil {
			t.Errorf("a wrong %s passed", name)
		}
	}
}
