package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// instance is the running service.
type instance struct {
	t    *testing.T
	url  string
	stop func()
}

func start(t *testing.T, cfg config) instance {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	cfg.payWithin = time.Hour
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, cfg, listener); err != nil {
			t.Error(err)
		}
	})
	stop := func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return instance{t, "http://" + listener.Addr().String(), stop}
}

// call repeats a request for as long as the answer says to.
func (in instance) call(method, path, body string) (status int, reply string) {
	for range 10 {
		request, _ := http.NewRequestWithContext(in.t.Context(), method, in.url+path, strings.NewReader(body))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err.Error()
		}
		data, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if status, reply = response.StatusCode, strings.TrimSpace(string(data)); status < http.StatusServiceUnavailable {
			break
		}
	}
	return status, reply
}

func (in instance) want(method, path, body string, status int, part string) {
	in.t.Helper()
	if got, reply := in.call(method, path, body); got != status || !strings.Contains(reply, part) {
		in.t.Errorf("%s %s %s: got %d %s, want %d with %s", method, path, body, got, reply, status, part)
	}
}

// awaitText waits until get returns want, for results that the consumers produce in the background.
func awaitText(t *testing.T, want string, get func() string) {
	t.Helper()
	if !testkit.Poll(func() bool { return get() == want }) {
		t.Fatalf("got %s, want %s", get(), want)
	}
}

// files returns the text of the files in the directory of this name of any instance, sorted.
func files(name string, dirs ...string) (texts []string) {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(filepath.Join(dir, name))
		for _, entry := range entries {
			text, _ := os.ReadFile(filepath.Join(dir, name, entry.Name()))
			texts = append(texts, string(text))
		}
	}
	slices.Sort(texts)
	return texts
}

func TestTheReadmeHoldsEmbeddedAndOnACluster(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	testkit.Check(t, err)
	steps := regexp.MustCompile(`\$ curl (?:-X (\w+) )?127.0.0.1:8080(\S+)(?: -d '(.*)')?\n(.*)`).FindAllStringSubmatch(string(readme), -1)
	if len(steps) != strings.Count(string(readme), "$ curl") {
		t.Fatalf("understood only %q", steps)
	}
	anyPosition := regexp.MustCompile(`"position":\d+`) // The relay and the saga take positions too.
	for _, mode := range []string{"embedded", "cluster"} {
		t.Run(mode, func(t *testing.T) {
			cfg := config{dir: filepath.Join(t.TempDir(), "my #1 shop?")}
			if mode == "cluster" {
				cfg.cluster = logdtest.NewCluster(t).Addrs()
			}
			in := start(t, cfg)
			runStep := func(step []string) {
				awaitText(t, anyPosition.ReplaceAllString(step[4], "position"), func() string {
					_, reply := in.call(step[1], step[2], step[3])
					return anyPosition.ReplaceAllString(reply, "position")
				})
			}
			for _, step := range steps {
				runStep(step)
			}
			awaitText(t, "To: ada\nSubject: Order o1 has shipped as T-o1\nTo: ada\nSubject: We have received order o1\n", func() string {
				return strings.Join(files("mail", cfg.dir), "")
			})

			// After a restart without its database, it remembers the order and gives the same answers.
			in.stop()
			testkit.Check(t, os.Remove(filepath.Join(cfg.dir, "history.db")))
			in = start(t, cfg)
			in.want("GET", "/customers/ada/orders?seen=4", "", 200, "o1")
			for _, step := range steps[1:] {
				runStep(step)
			}
			in.want("DELETE", "/orders/o1", "", 200, "erased")
			runStep([]string{"", "GET", "/customers/ada/orders", "", "[]"})
		})
	}
}

func TestTwoInstancesNeverOversellThoughTheLeaderGoes(t *testing.T) {
	const units, buyers = 10, 16
	cluster := logdtest.NewCluster(t)
	dirs := []string{t.TempDir(), t.TempDir()}
	instances := []instance{start(t, config{dir: dirs[0], cluster: cluster.Addrs()}), start(t, config{dir: dirs[1], cluster: cluster.Addrs()})}
	instances[0].want("PUT", "/stock/tea", fmt.Sprintf(`{"units":%d}`, units), 200, "")

	leader := cluster.Leader()
	var sold atomic.Int32
	var buying sync.WaitGroup
	for i := range buyers {
		buying.Go(func() {
			switch status, reply := instances[i%2].call("PUT", fmt.Sprint("/orders/o", i), `{"customer":"ada","product":"tea","units":1}`); {
			case status == http.StatusOK:
				sold.Add(1)
				instances[i%2].want("PUT", fmt.Sprintf("/orders/o%d/payments/p%[1]d", i), "", 200, "booked")
			case !strings.Contains(reply, "out of stock"):
				t.Errorf("got %d %s", status, reply)
			}
		})
	}
	cluster.Stop(leader)
	buying.Wait()
	if sold.Load() != units {
		t.Errorf("sold %d of %d", sold.Load(), units)
	}
	for _, in := range instances {
		in.want("GET", "/stock", "", 200, `{"tea":0}`)
		awaitText(t, fmt.Sprint(units), func() string {
			_, reply := in.call("GET", "/customers/ada/orders", "")
			return fmt.Sprint(strings.Count(reply, "shipped"))
		})
	}
	// Two instances may each have sent a mail, under the same ID.
	awaitText(t, fmt.Sprint(2*units), func() string { return fmt.Sprint(len(slices.Compact(files("mail", dirs...)))) })
}

// flakyService has five units of tea, and runs each handler twice.
func flakyService(t *testing.T, cfg config) *service {
	s := testkit.Must(newService(t.Context(), logdtest.Flaky(t, logdtest.New(t)), cfg))
	t.Cleanup(func() { testkit.Check(t, s.close()) })
	testkit.Check(t, s.setStock(t.Context(), "tea", 5))
	return s
}

func (s *service) settle(t *testing.T) {
	testkit.Check(t, s.ledger.outbox.Flush(t.Context(), s.log))
	logdtest.Drain(t, s.log, s.consumers...)
}

// types lists the types of a topic's records.
func (s *service) types(t *testing.T, topic string) string {
	var types []string
	for r, err := range s.log.Read(t.Context(), client.Query{Topic: topic}) {
		testkit.Check(t, err)
		types = append(types, r.Type)
	}
	return strings.Join(types, " ")
}

func (s *service) wantStatus(t *testing.T, want string) {
	t.Helper()
	if got, err := s.history.latestOrders(t.Context(), "ada", 0); !slices.Equal(got, []orderRow{{"o1", "tea", 2, want}}) {
		t.Errorf("got %v, %v; want the status %q", got, err, want)
	}
}

var twoTeas = Placed{Customer: "ada", Product: "tea", Units: 2}

func TestNothingIsDoubledWhenHandlersRunAgain(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s := flakyService(t, config{dir: dir, payWithin: time.Hour})
	for range 2 {
		testkit.Must(s.placeOrder(ctx, "o1", twoTeas))
		testkit.Check(t, s.ledger.book(ctx, "p1", "o1"))
	}
	s.settle(t)

	s.wantStatus(t, "shipped by courier as T-o1")
	if got := s.types(t, ordersTopic) + "; " + s.types(t, paymentsTopic); got != "placed paid shipped.v2; received" {
		t.Errorf("got the events %s", got)
	}
	if labels, mails := files("labels", dir), files("mail", dir); len(labels) != 1 || len(mails) != 2 {
		t.Errorf("got the labels %q and the mails %q", labels, mails)
	}
	if erased, err := s.eraseOrder(ctx, "o1"); erased.Records != 3 || erased.Schedules != 1 {
		t.Errorf("erased %+v, %v; want three events and the reminder", erased, err)
	}
}

func TestAnOrderThatIsPaidTooLateIsCancelledAndRefunded(t *testing.T) {
	ctx := t.Context()
	s := flakyService(t, config{dir: t.TempDir()})
	testkit.Must(s.placeOrder(ctx, "o1", twoTeas))
	awaitText(t, "placed cancelled", func() string {
		s.settle(t)
		return s.types(t, ordersTopic)
	})
	testkit.Check(t, s.ledger.book(ctx, "p1", "o1"))
	s.settle(t)

	s.wantStatus(t, "cancelled")
	if left, _, err := s.stock.Get(ctx, "tea"); left != 5 || s.types(t, paymentsTopic) != "received refund-due" {
		t.Errorf("%d units are left (%v), and the payments are %s", left, err, s.types(t, paymentsTopic))
	}
}

func TestAnOrderThatIsErasedWhileItShipsStaysErased(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s := flakyService(t, config{dir: dir})
	testkit.Must(s.log.AppendAfter(ctx, ordersTopic, "o1", 0, twoTeas, Paid(twoTeas)))
	job := client.Event[Paid]{Message: client.Message{Record: api.Record{Key: "o1"}}, Data: Paid(twoTeas)}
	erase := sync.OnceFunc(func() { testkit.Must(s.eraseOrder(ctx, "o1")) })
	testkit.Must(s.log.Transact(ctx, func(tx *client.Tx) error {
		defer erase()
		return s.ship(ctx, tx, dir, job)
	}))
	if got := s.types(t, ordersTopic); got != api.ErasedType {
		t.Errorf("got the events %s", got)
	}
}

func TestAnOldShipmentWentByPost(t *testing.T) {
	s := flakyService(t, config{dir: t.TempDir(), payWithin: time.Hour})
	testkit.Must(s.log.AppendAfter(t.Context(), ordersTopic, "o1", 0, twoTeas, shippedByPost{"ada", "T1"}))
	s.settle(t)
	s.wantStatus(t, "shipped by post as T1")
}

func TestOnlyAnOpenOrderCanBePaid(t *testing.T) {
	orders := newOrders(logdtest.New(t, ordersTopic))
	logdtest.Given(t, orders, twoTeas).When(pay).Then(Paid(twoTeas))
	logdtest.Given(t, orders, twoTeas, Cancelled{"ada"}).When(pay).ThenFails(errNotOpen)
	logdtest.Given(t, orders).When(pay).ThenFails(errNotOpen)
}

func TestABadRequestIsRefusedWithItsCause(t *testing.T) {
	in := start(t, config{dir: t.TempDir()})
	in.want("PUT", "/stock/tea", `{"units":5}`, 200, "")
	in.want("PUT", "/orders/o1", `{"customer":"ada","product":"tea","units":1}`, 200, "")

	in.want("PUT", "/orders/o1", `{"customer":"bob","product":"tea","units":1}`, 409, "another order has this ID")
	in.want("PUT", "/orders/o2", `{"customer":"bob","product":"ink","units":1}`, 409, "0 left of ink")
	in.want("PUT", "/orders/o2", `{"customer":"bob","product":"tea","units":-1}`, 400, "units")
	in.want("PUT", "/orders/o2", `{"customer":"bob\nBcc: cy","product":"tea","units":1}`, 400, "customer")
	in.want("PUT", "/orders/o2", `{"customer":"bob","product":"tea","unit":1}`, 400, "unknown field")
	in.want("PUT", "/stock/tea", `{}`, 400, "units")
	in.want("GET", "/customers/ada/orders?seen=soon", "", 400, "seen")
	in.want("GET", "/customers/ada/orders?seen=99", "", 400, "99")
	in.want("GET", "/stock", "", 200, `{"tea":4}`)
}
