package auth_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestAnIdempotencyKeyBelongsToItsTokensName(t *testing.T) {
	n := startNode(t)
	h := plain.New(t, n.url)
	token := func(name string) string {
		secret, err := n.embedded.CreateToken(t.Context(), name, api.Rights{Append: only(name + ".*")})
		testkit.Check(t, err)
		return "Authorization: Bearer " + secret
	}
	send := func(topic, token string, want plain.Committed) {
		t.Helper()
		if got := plain.As[plain.Committed](h.Do("POST /v1/topics/"+topic+"/records", `{"value":1}`, "Idempotency-Key: order-1", token)); got != want {
			t.Errorf("%s: got %+v, want %+v", topic, got, want)
		}
	}
	a, b := token("a"), token("b")
	send("a.events", a, plain.Committed{First: 3, Last: 3})
	h.Do("GET /v1/receipt?key=order-1", "", b).Refused(404, "key_not_found")
	send("b.events", b, plain.Committed{First: 4, Last: 4})

	for _, c := range []*client.Client{n.connect(api.Rights{Append: only("a.*")}), n.embedded} {
		done, err := c.TransactOnce(t.Context(), "order-1", func(tx *client.Tx) error { return tx.Append("a.events", api.Draft{}) })
		if err != nil || done.Replayed || done.Last <= 4 {
			t.Errorf("another caller's transaction: %+v, %v", done, err)
		}
	}

	testkit.Check(t, n.embedded.RevokeToken(t.Context(), "a"))
	send("a.events", token("a"), plain.Committed{First: 3, Last: 3, Replayed: true})
}

func TestAnImportBelongsToItsTokensName(t *testing.T) {
	n := startNode(t)
	token := func(name string) wire.Backend {
		secret, err := n.embedded.CreateToken(t.Context(), name, api.Rights{Append: only("a.events")})
		testkit.Check(t, err)
		return n.with(secret)
	}
	name := wire.ImportRequest{Topic: "a.events", Import: "file"}
	begin := func(b wire.Backend) {
		t.Helper()
		_, err := wire.ImportRecords.Call(t.Context(), b, &wire.ImportRecordsRequest{ImportRequest: name, Progress: wire.Progress{Rows: 1}, Records: []api.Draft{{Value: []byte("1")}}})
		n.want("begin", err, nil)
	}
	wantListed := func(b wire.Backend, want int) {
		t.Helper()
		if list, err := wire.ListImports.Call(t.Context(), b, &name); err != nil || len(list.Imports) != want {
			t.Errorf("got %+v, %v, want %d", list, err, want)
		}
	}
	begin(token("a"))
	other := token("b")
	wantListed(other, 0)
	begin(other)
	_, err := wire.EndImport.Call(t.Context(), other, &name)
	testkit.Check(t, err)
	wantListed(other, 0)

	testkit.Check(t, n.embedded.RevokeToken(t.Context(), "a"))
	wantListed(token("a"), 1)
}

func TestATokenNamedRootSharesNothingWithTheRootTokens(t *testing.T) {
	n := startNode(t)
	secret, err := n.embedded.CreateToken(t.Context(), "root", api.Rights{Append: only("a.events")})
	testkit.Check(t, err)
	for _, b := range []wire.Backend{n.root, n.with(secret)} {
		_, err := wire.GetReceipt.Call(t.Context(), b, &wire.ReceiptRequest{Key: "k"})
		n.want("the receipt", err, api.ErrKeyNotFound)
		name := wire.ImportRequest{Topic: "a.events", Import: "file"}
		_, err = wire.ImportRecords.Call(t.Context(), b, &wire.ImportRecordsRequest{ImportRequest: name, Progress: wire.Progress{Rows: 1}, Records: []api.Draft{{Value: []byte("1")}}})
		n.want("an import", err, nil)
		commit := new(encoded.Batch)
		commit.Add(&api.Commit{IdempotencyKey: "k", Records: []api.Draft{{Topic: "a.events"}}})
		_, err = wire.Commit.Call(t.Context(), b, commit)
		testkit.Check(t, err)
	}
}
