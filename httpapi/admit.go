package httpapi

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/console"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
)

// probes need no token, and reveal only whether the node is healthy.
var probes = []string{httpops.Health.Path, wire.Ready.Path}

// admit passes a request on to the router, or refuses it before its body is read.
func (s *server) admit(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 { // net/http drains some of an unread body, so that needs a deadline too.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyIdleTimeout))
	}
	// Probes bypass the limit, because a failed probe would get a busy node restarted.
	if r.ContentLength == 0 && slices.Contains(probes, r.URL.EscapedPath()) {
		s.router.ServeHTTP(w, r)
		return
	}
	if !s.requests.tryAcquire(1) {
		w.Header().Set("Connection", "close")
		s.refuse(w, r, api.ErrOverloaded.Errorf("this node has its limit of %d requests in progress; try another node, or again in a moment", maxRequests))
		return
	}
	defer s.requests.release(1)

	var err error
	page := console.Handler(r)
	switch {
	case s.cfg.Authenticate == nil || s.cfg.Open != nil && s.cfg.Open():
		err = s.checkSite(r)
	case page == nil: // The console's files are public, because they show the sign-in page.
		r, err = s.authenticate(r)
	}
	if err != nil {
		if r.ContentLength != 0 {
			w.Header().Set("Connection", "close")
		}
		s.refuse(w, r, (&exchange{server: s, op: &wire.Op{Method: http.MethodGet}}).refusal(err))
		return
	}
	if page != nil {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		page(w, r)
		return
	}
	s.router.ServeHTTP(w, r)
}

func (s *server) refuse(w http.ResponseWriter, r *http.Request, refusal *api.Error) {
	if s.cfg.OnRefusal != nil {
		s.cfg.OnRefusal(refusal.Code)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	status := httpwire.Status(refusal.Code)
	if (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests) && s.isEventSource(r) {
		writeRetryEvent(w, r, refusal)
		return
	}
	writeProblem(w, status, refusal)
}

// authenticate reads the token only from the Authorization header. A URL would end up in logs, and
// a browser would attach a cookie to any page's request.
func (s *server) authenticate(r *http.Request) (*http.Request, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	ctx, err := s.cfg.Authenticate(r.Context(), strings.TrimSpace(secret))
	if err != nil {
		return r, err
	}
	return r.WithContext(ctx), nil
}

var sameOrigin = http.NewCrossOriginProtection()

// checkSite keeps web pages from using a node that has no tokens. A cross-origin request is
// recognised by its headers. With DNS rebinding the browser sees the same origin, so that is
// recognised by the Host header.
func (s *server) checkSite(r *http.Request) error {
	if !s.isAllowedHost(r.Host) {
		return api.ErrForbidden.Errorf("without tokens this node answers only to localhost and IP addresses, and not to %.200q; "+
			"allow that name with --allow-host (in Go, Config.AllowedHosts), or turn tokens on", r.Host)
	}
	// Following a link shows the reply to the user, and not to the page.
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return nil
	}
	asWrite := *r // The library allows every GET, and reads must be checked too.
	asWrite.Method = http.MethodPost
	if sameOrigin.Check(&asWrite) != nil {
		return api.ErrForbidden.Errorf("a web page of another origin may not use this node; serve the page from the same origin, or call logd from your own server")
	}
	return nil
}

func (s *server) isAllowedHost(host string) bool {
	host = normalizeHost(host)
	return host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host) != nil ||
		slices.ContainsFunc(s.cfg.AllowedHosts, func(allowed string) bool { return allowed == "*" || normalizeHost(allowed) == host })
}

func normalizeHost(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.Trim(host, "[]."))
}
