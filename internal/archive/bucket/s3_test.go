package bucket_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
	"github.com/logd/logd/internal/testkit"
)

const secret = "hunter2"

func wantNoSecret(t *testing.T, err error, want string) {
	t.Helper()
	if testkit.WantText(t, err, want); strings.Contains(err.Error(), secret) {
		t.Errorf("%q gives the secret away", err)
	}
}

// serve returns a location on a loopback server with a handler.
func serve(t *testing.T, handler http.HandlerFunc) buckettest.Location {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return buckettest.Location{URL: "s3://logd/prefix", Env: map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "here", "HOME": t.TempDir()}}
}

func writeCredentials(t *testing.T, l buckettest.Location, text string) {
	dir := filepath.Join(l.Env["HOME"], ".aws")
	testkit.Check(t, os.MkdirAll(dir, 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "credentials"), []byte(text), 0o600))
}

func TestBadSettingsAreRefusedWithoutARequestOrASecret(t *testing.T) {
	t.Parallel()
	l := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	refused := func(url, want string, env map[string]string) {
		t.Helper()
		l := buckettest.Location{Env: maps.Clone(l.Env)}
		maps.Copy(l.Env, env)
		_, err := bucket.Open(url, l.Options(""))
		wantNoSecret(t, err, want)
	}
	refused(l.URL, "has no credentials", nil)
	refused(l.URL, "set both", map[string]string{"AWS_SECRET_ACCESS_KEY": secret})
	refused(l.URL, "must be instance-role, or unset", map[string]string{"LOGD_ARCHIVE_CREDENTIALS": secret})
	refused(l.URL, "AWS_ENDPOINT_URL must be", map[string]string{"AWS_ENDPOINT_URL": strings.Replace(l.Env["AWS_ENDPOINT_URL"], "//", "//me:"+secret+"@", 1)})
	refused("s3://me:"+secret+"@logd/prefix", "cannot have a user", nil)
	refused("s3://me:"+secret+"/more@logd/prefix", "malformed", nil)
	refused("me:"+secret+"@logd/prefix", "neither", nil)
	refused("s3:///prefix", "name", nil)
	refused("s3://logd/a/../b", "starts with a dot", nil)
	writeCredentials(t, l, "[default]\n"+secret+"\n")
	refused(l.URL, "is malformed", nil)
}

func TestACredentialsFileIsReadAgainAndStaysOutOfErrors(t *testing.T) {
	t.Parallel()
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint(r.Header), http.StatusBadRequest) // As a proxy might.
	})
	l.Env["AWS_PROFILE"] = "logd"
	var b bucket.Bucket
	for _, id := range []string{"first", "second"} {
		writeCredentials(t, l, fmt.Sprintf("[logd]\naws_access_key_id = %s\naws_secret_access_key = key\naws_session_token = %s\n", id, secret))
		if b == nil {
			b = l.Open(t, "")
		}
		_, _, err := b.List(t.Context(), "", "")
		wantNoSecret(t, err, "Credential="+id)
	}
}

func TestAServerThatIgnoresARangeOrBreaksOffGivesAnError(t *testing.T) {
	t.Parallel()
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("list-type") {
			_, _ = fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
			return
		}
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		w.Header().Set("Content-Length", "10")
		_, _ = fmt.Fprint(w, "01234")
	})
	l.Env["AWS_ACCESS_KEY_ID"], l.Env["AWS_SECRET_ACCESS_KEY"] = "id", secret
	_, err := get(t, l.Open(t, ""), "h/object", 2, 2)
	wantNoSecret(t, err, "did not send the range")
	_, err = get(t, l.Open(t, ""), "h/object", 0, bucket.ToEnd)
	wantNoSecret(t, err, "unexpected EOF")
}

func TestS3NamesWrongKeysAndAMissingBucket(t *testing.T) {
	t.Parallel()
	l := buckettest.S3(t)
	_, _, err := buckettest.Location{URL: "s3://missing/prefix", Env: l.Env}.Open(t, "").List(t.Context(), "", "")
	wantNoSecret(t, err, "NoSuchBucket")
	l.Env["AWS_SECRET_ACCESS_KEY"] = secret
	wantNoSecret(t, l.Open(t, "").Put(t.Context(), "h/object", strings.NewReader("x"), 1), "SignatureDoesNotMatch")
}
