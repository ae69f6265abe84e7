package validate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

func TestInputAtEachLimitIsAccepted(t *testing.T) {
	for i, err := range []*api.Error{
		validate.Name("topic", "0aZ._-"),
		validate.Name("topic", strings.Repeat("a", api.MaxNameBytes)),
		validate.Text("key", "ü", 2),
		validate.Choice("kind", "", api.Events),
		validate.Choice("kind", api.Events, api.ReadModel, api.Events),
		validate.Page(0, 0, 0, 0),
		validate.Page(0, 5, 0, 0),
		validate.Page(api.MaxPageRecords, api.MaxPageBytes, api.MaxPageBytes, api.MaxWait),
		validate.Filter("", slices.Repeat([]string{"a"}, api.MaxTags), slices.Repeat([]string{"a"}, validate.MaxFilterTypes)),
	} {
		if err != nil {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestAnErrorNamesItsFieldCauseAndLimit(t *testing.T) {
	for _, c := range []struct {
		err    *api.Error
		detail string
		limit  int64
	}{
		{validate.Name("topic", ""), "topic: a name is needed", 0},
		{validate.Name("topic", ".a"), `topic: ".a" is not a name`, 0},
		{validate.Name("name", "aü"), `name: "aü" is not a name`, 0},
		{validate.Name("topic", strings.Repeat("a", 201)), "topic: the name has 201 characters", 0},
		{validate.Text("key", []byte("\xff"), 2), `key: "\xff" is not UTF-8`, 0},
		{validate.Text("key", "üa", 2), "key: 3 is over the limit of 2 bytes", 2},
		{validate.Choice("kind", "table", api.Events), `kind: "table" is not one of ["events"]`, 0},
		{validate.Page(-1, 0, 0, 0), "limit: -1 is below 1", 0},
		{validate.Page(10_001, 0, 0, 0), "limit: 10001 is over", 10_000},
		{validate.Page(0, 3, 2, 0), "min_bytes: 3 is above max_bytes", 0},
		{validate.Page(0, 0, api.MaxPageBytes+1, 0), "max_bytes: ", api.MaxPageBytes},
		{validate.Wait(-time.Second), "wait: -1s is negative", 0},
		{validate.Wait(api.MaxWait + 1), "wait: ", 60},
		{validate.Filter("", []string{"a", ""}, nil), "tags: one of them is empty", 0},
		{validate.Filter("", make([]string, 33), nil), "tags: 33 is over", 32},
		{validate.Filter("", nil, []string{strings.Repeat("a", 257)}), "types: 257 is over", 256},
	} {
		field, _, _ := strings.Cut(c.detail, ":")
		code := api.ErrInvalid
		if c.limit > 0 {
			code = api.ErrTooLarge
		}
		if c.err == nil || c.err.Code != code || c.err.Field != field || c.err.Limit != c.limit || !strings.HasPrefix(c.err.Detail, c.detail) {
			t.Errorf("got %#v, want %s with %q", c.err, code, c.detail)
		}
	}
}
