package outbox

import (
	"crypto/rand"
	"database/sql"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/sqltest"
	"github.com/logd/logd/logdtest"
)

func TestARelaysTokenNeedsOnlyTheDocumentedRights(t *testing.T) {
	t.Parallel()
	hashes := filepath.Join(t.TempDir(), "hashes")
	testkit.Check(t, os.WriteFile(hashes, []byte(wire.HashSecret(wire.NewSecret())+"\n"), 0o600))
	node := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), AuthFile: hashes}))
	defer node.Close()
	server := httptest.NewServer(node.Handler())
	defer server.Close()
	f := &fixture{newOutbox(t, sqlite), t, t.Context(), node.Client()}
	connect := func(name string, rights api.Rights) *client.Client {
		c := testkit.Must(client.Connect(client.Config{Addrs: []string{server.URL}, Token: testkit.Must(f.c.CreateToken(f.ctx, name, rights))}))
		t.Cleanup(func() { f.ok(c.Close()) })
		return c
	}
	for _, name := range []string{topic, "secrets"} {
		testkit.Must(f.c.DeclareTopic(f.ctx, name, api.TopicSettings{}))
	}
	progress := f.cfg.ProgressTopic
	relay := connect("relay", api.Rights{Read: []string{progress}, Append: []string{progress, topic}})
	f.add(topic, event("a", 1))
	testkit.WantText(t, f.Flush(f.ctx, relay), "admin", progress)
	testkit.Must(f.c.DeclareTopic(f.ctx, progress, api.TopicSettings{Kind: api.ReadModel}))
	f.ok(f.Flush(f.ctx, relay))

	f.add(topic, event("a", 2))
	testkit.WantCode(t, f.Flush(f.ctx, connect("reader", api.Rights{Read: []string{progress}, Append: []string{topic}})), api.ErrForbidden)
	if status := f.status(); status.Refused != 0 {
		t.Errorf("a row was blamed for the relay's own rights: %+v", status)
	}
	f.add("secrets", event("a", 1))
	f.add(topic, event("a", 3))
	testkit.WantText(t, f.Flush(f.ctx, relay), `append right on topic "secrets"`)
	f.want(topic, "a1", "a2", "a3")
}

func TestRolesNeedOnlyTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	owner := sqltest.Postgres(t)
	f := &fixture{testkit.Must(Postgres(t.Context(), owner.DB, Config{})), t, t.Context(), logdtest.New(t, topic)}
	var schema string
	f.ok(owner.QueryRow(`SELECT current_schema()`).Scan(&schema))
	as := func(grant string) *fixture {
		role := "test_" + strings.ToLower(rand.Text())
		f.run(`CREATE ROLE `+role, `GRANT USAGE ON SCHEMA `+schema+` TO `+role,
			`GRANT SELECT, UPDATE ON logd_outbox, logd_outbox_state TO `+role, `GRANT `+grant+` ON logd_outbox TO `+role)
		db := testkit.Must(sql.Open(owner.DriverName, owner.DSN+"&role="+role))
		t.Cleanup(func() {
			f.ok(db.Close())
			testkit.Must(owner.Exec(`DROP OWNED BY ` + role + `; DROP ROLE ` + role))
		})
		return &fixture{testkit.Must(Postgres(f.ctx, db, Config{})), t, f.ctx, f.c}
	}
	writer, relay := as("INSERT"), as("DELETE")
	writer.add(topic, event("a", 1))
	testkit.WantText(t, writer.Flush(f.ctx, f.c), "permission denied")
	relay.flush()
	f.want(topic, "a1")
}
