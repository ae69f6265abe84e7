package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Config adjusts a handler. The zero value is ready for use.
type Config struct {
	// Logger receives failures that are not the caller's fault. The default discards them.
	Logger *slog.Logger
	// Authenticate checks a bearer token's secret, which may be empty, and returns the context for
	// that caller's requests. The default needs no token, and refuses web pages of other origins.
	Authenticate func(ctx context.Context, secret string) (context.Context, error)
	// Open, if set, reports whether a request is served as if Authenticate were nil.
	Open func() bool
	// AllowedHosts lists the host names, besides localhost and IP addresses, that a node without
	// tokens answers to. "*" allows any.
	AllowedHosts []string
	// OnRefusal, if set, is called for each request that is answered with an error.
	OnRefusal func(api.Code)
}

type server struct {
	backend wire.Backend
	// entry compresses, admits and routes.
	entry   http.Handler
	router  *mux.Router
	streams budget

	cfg      Config
	requests budget
	replies  budget
	// Medium and large bodies have a budget each, so that neither crowds out the other.
	mediumBodies, largeBodies *bodyBudget
}

// New returns the HTTP API of backend.
func New(backend wire.Backend, cfg Config) http.Handler {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s := &server{backend: backend, cfg: cfg}
	s.entry = withCompression(s.admit)
	s.mediumBodies, s.largeBodies = newBodyBudget(), newBodyBudget()
	s.streams.free.Store(maxStreams)
	s.requests.free.Store(maxRequests)
	s.replies.free.Store(maxRepliesBytes)

	// By default, mux redirects an unclean path, which turns a write into a GET.
	s.router = mux.NewRouter().SkipClean(true).UseEncodedPath()
	s.router.NotFoundHandler = http.HandlerFunc(s.noRoute)
	s.router.MethodNotAllowedHandler = s.router.NotFoundHandler
	// mux tries the routes in order, so the busiest go first.
	busiest := []*wire.Op{wire.Commit.Op, httpops.Append, wire.GetCluster.Op, wire.Poll.Op, wire.Receive.Op, wire.KeepAlive.Op}
	for _, op := range append(busiest, slices.DeleteFunc(httpops.All(), func(op *wire.Op) bool { return slices.Contains(busiest, op) })...) {
		serve, endless := handlerOf(op)
		methods := []string{op.Method}
		if op.Method == http.MethodGet && !endless {
			methods = append(methods, http.MethodHead)
		}
		s.router.Methods(methods...).Path(op.Path).Name(op.Name).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.serve(op, serve, w, r)
		})
	}
	return s
}

// handlerOf returns an operation's handler, which may return an error only before it has
// sent anything. An endless operation does not answer HEAD, which would never see it end.
func handlerOf(op *wire.Op) (serve func(*exchange) error, endless bool) {
	switch op {
	case wire.Commit.Op:
		return serveCommit, false
	case httpops.Append:
		return serveAppend, false
	case wire.PutSchedule.Op:
		return servePutSchedule, false
	case httpops.Follow:
		return serveFollow, true
	case httpops.FollowAll:
		return serveFollowAll, true
	case httpops.Subscribe:
		return serveSubscribe, true
	case httpops.Health:
		return serveHealth, false
	case httpops.OpenAPI:
		return serveOpenAPI, false
	}
	if op.Streams() {
		return serveDownload, true
	}
	return serveOperation, false
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Replies hold users' bytes, which a browser must not render as a page or cache.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	s.entry.ServeHTTP(w, r)
}

func (s *server) serve(op *wire.Op, handle func(*exchange) error, w http.ResponseWriter, r *http.Request) {
	x := s.newExchange(op, w, r)
	defer x.backend.release()
	defer x.releaseBody()
	err := x.readBody()
	if err == nil {
		err = handle(x)
	}
	if err != nil {
		s.refuse(w, r, x.refusal(err))
	}
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	probe := *r
	for _, probe.Method = range []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodDelete} {
		if match := (mux.RouteMatch{}); s.router.Match(&probe, &match) && match.MatchErr == nil {
			allowed = append(allowed, probe.Method)
		}
	}
	if len(allowed) == 0 {
		writeProblem(w, http.StatusNotFound, validate.Invalid("path",
			"%.300q is not a route; they begin with /v1/topics, /v1/consumers, /v1/commit and /v1/cluster, and none ends in a slash", r.URL.EscapedPath()))
		return
	}
	methods := strings.Join(allowed, ", ")
	w.Header().Set("Allow", methods)
	writeProblem(w, http.StatusMethodNotAllowed, validate.Invalid("method", "this route takes %s, not %.20s", methods, r.Method))
}

// exchange is one request and its reply.
type exchange struct {
	*server
	op      *wire.Op
	w       http.ResponseWriter
	r       *http.Request
	body    []byte
	backend *replyMeter

	mediumRoom, largeRoom bodyRoom
}

func (s *server) newExchange(op *wire.Op, w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{
		server: s, op: op, w: w, r: r, backend: &replyMeter{Backend: s.backend, replies: &s.replies},
		mediumRoom: bodyRoom{budget: s.mediumBodies}, largeRoom: bodyRoom{budget: s.largeBodies},
	}
}

// decode fills the struct that in points to from the path, the query and body.
func (x *exchange) decode(in any, body []byte) error {
	return httpwire.DecodeRequest(in, x.op.Method, x.op.Path, mux.Vars(x.r), x.r.URL.RawQuery, body)
}

func (x *exchange) call(req wire.Request) (_ any, err error) {
	if req.ID, err = httpwire.ParseRequestID(x.r.Header.Get(httpwire.RequestIDHeader)); err != nil {
		return nil, err
	}
	return x.backend.Call(x.r.Context(), req)
}

func (x *exchange) startWriting() {
	// A writer without deadlines belongs to a host that sets its own.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// refusal returns err as an *api.Error. An error without a code says nothing about its effect, so
// for a write it becomes outcome_unknown.
func (x *exchange) refusal(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	if code := api.CodeOf(err); code != "" {
		return code.Errorf("%v", err)
	}
	if !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		x.cfg.Logger.Error("request failed", "method", x.op.Method, "route", x.op.Path, "error", err)
	}
	if x.op.Method == http.MethodGet {
		return api.ErrUnavailable.Errorf("%v; try again, or ask another node", err)
	}
	return api.ErrOutcomeUnknown.Errorf("%v; the request may or may not have taken effect", err)
}
