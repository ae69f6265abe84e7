// Package console serves the files of the web console.
//
// The console is the ES modules under assets, sent as they are written. It uses the
// public HTTP API and nothing else, by relative URLs, so it works under any prefix.
// Its files hold no data, and need no token.
//
// In assets, lib has general helpers, model is what the console knows of the cluster, parts
// are shared pieces of pages, and pages has one entry for each address. The tests
// that need a browser are in the module at /browser.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
)

// Path is where the console is served.
const Path = "/ui/"

// policy is the content security policy. It lets the page load only its own files and call only
// its own node. No string can become markup or code, and no other page can frame it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// mediaTypes does not come from package mime, whose answers depend on the host's settings.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler returns the handler of a request for the console, or nil for any other.
func Handler(r *http.Request) http.HandlerFunc {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 {
		return nil
	}
	if p := r.URL.Path; p == "" || p == "/" || p == "/ui" {
		return redirect
	}
	name, ok := strings.CutPrefix(r.URL.Path, Path)
	if !ok {
		return nil
	}
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		return nil
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		_, _ = w.Write(content)
	}
}

// redirect keeps its target relative, since a host or a proxy may have stripped a
// prefix. [http.Redirect] would make it absolute.
func redirect(w http.ResponseWriter, r *http.Request) {
	target := "." + Path
	if r.URL.Path == "" { // The request was for the prefix itself, without a slash.
		prefix, _, _ := strings.Cut(r.RequestURI, "?")
		target = "./" + path.Base(prefix) + Path
	}
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusFound)
}
