package fsm

import "testing"

func TestAResultMayHaveFieldsOfALaterVersion(t *testing.T) {
	if put, err := PutTopic.Decode([]byte("\x00" + `{"later":[1],"created":true}`)); err != nil || !put.Created {
		t.Errorf("got %+v, %v", put, err)
	}
}

func TestAnOlderFormatIsNeverSentALaterField(t *testing.T) {
	type item struct {
		Name string `json:"name"`
		Hint int    `json:"hint,omitzero" since:"2,optional"`
	}
	type request struct {
		Items  []item `json:"items"`
		Strict bool   `json:"strict,omitzero" since:"2"`
	}
	c := Command[request, struct{}]{in: jsonCodec[request]()}

	in := &request{Items: []item{{"a", 7}}}
	if out, needs := c.For(1, in); needs > 1 || out.Items[0] != (item{Name: "a"}) || in.Items[0].Hint != 7 {
		t.Errorf("an optional field: got %+v, which needs %d, from %+v", out, needs, in)
	}
	if out, _ := c.For(2, in); out.Items[0].Hint != 7 {
		t.Errorf("under its own format: got %+v", out)
	}
	if _, needs := c.For(1, &request{Strict: true}); needs != 2 {
		t.Errorf("a field that cannot be left out needs format %d", needs)
	}
	if _, needs := c.Since(2).For(1, &request{}); needs != 2 {
		t.Errorf("a later command needs format %d", needs)
	}
}
