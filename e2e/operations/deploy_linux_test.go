package operations

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

func TestFirstDeploymentIsWatchedQuietAndAcceptedByItsCheckers(t *testing.T) {
	needPrograms(t, "promtool", "systemd-analyze")
	s := deploy(t)
	appendNoise(t, s.shop, orders, 3, 10)
	s.do(`api /v1/consumers/queue/q -X PUT -d '{"topics":["shop.orders"],"start":"earliest"}'
		api /v1/consumers/group/g -X PUT -d '{"topics":["shop.orders"],"start":"none"}'
		api /v1/topics/shop.orders/records -d '{"value":1}'
		api /v1/consumers/route/r -X PUT -d '{"topics":["shop.orders"],"start":{"after":3}}'
		page=$(api /v1/consumers/route/r/poll -d '{"instance":"a"}')
		api /v1/consumers/route/r/pass-over -d "$(jq '{records: [{lease: (.leases[] | select(.to == 4) | .lease), type: "new", positions: [4]}]}' <<<"$page")"
		api /v1/commit -d "$(jq '{checkpoints: .leases}' <<<"$page")"
		api /v1/topics/shop.users -X PUT
		api /v1/topics/shop.users/records -d '{"key":"ada","value":1}'
		api /v1/topics/shop.users/erase -d '{"key":"ada"}'
		api /v1/topics/shop.users/schedules/greet -X PUT -d '{"delay":"1h","record":{"value":1}}'
		api /v1/consumers/group/missing || :
		api /readyz`)
	s.follow("monitoring.md")
	if testkit.Must(os.Stat(s.path("cpu.prof"))).Size() == 0 {
		t.Error("the profile is empty")
	}
	metrics := readFile(s.path("metrics.txt"))
	for _, want := range []string{
		`logd_has_leader 1`, `logd_head_position 6`, `logd_topic_records{topic="shop.orders"} 4`, `logd_member_voter{member="n3"} 1`,
		`logd_consumer_pending_records{name="q",topic="shop.orders",type="queue"} 4`, `logd_consumer_lag_positions{name="q",topic="shop.orders",type="queue"} 4`,
		`logd_consumer_passed_over_records{name="r",record_type="new",type="route"} 1`, `logd_queue_stalled{name="q",reason="max_in_flight"} 0`,
		`logd_consumer_state{name="g",state="HALTED",type="group"} 1`, `logd_http_refusals_total{code="consumer_not_found"} 1`,
		`logd_topic_erased_records{topic="shop.users"} 1`, `logd_schedules_pending{topic="shop.users"} 1`,
	} {
		if !strings.Contains(metrics, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(metrics, "logd_commit_duration_seconds_count 0\n") {
		t.Error("no commit was timed")
	}
	page, rules := readFile(repository+"/docs/operations/monitoring.md"), readFile(repository+"/deploy/prometheus/alerts.yml")
	for _, name := range regexp.MustCompile(`logd_\w+`).FindAllString(page+rules, -1) {
		if !strings.Contains(metrics, "\n"+name) {
			t.Errorf("%s is named, but not served", name)
		}
	}
	for _, served := range regexp.MustCompile(`# TYPE (logd_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(page, "`"+served[1]+"`") {
			t.Errorf("%s is served, but not described", served[1])
		}
	}
	for _, runbook := range regexp.MustCompile(`runbook: (.*)`).FindAllStringSubmatch(rules, -1) {
		testkit.Must(os.Stat(filepath.Join(repository, runbook[1])))
	}
	s.do(`promtool check metrics < metrics.txt
		cp deploy/prometheus/* secrets
		promtool check config secrets/prometheus.yml
		promtool test rules secrets/alerts_test.yml`)

	// It only warns of a setting that it does not know, so it must say nothing.
	if output := s.do(`sed "s#=/usr/#=$HOSTS/n1/usr/#" deploy/systemd/logd.service > logd.service; systemd-analyze verify ./logd.service`); strings.Contains(output, "logd.service") {
		t.Errorf("systemd-analyze printed:\n%s", output)
	}

	logged := len(readFile(s.path("n1.log")))
	l := startLoad(t, s.shop, orders, 10)
	l.await(50)
	s.follow("monitoring.md")
	l.stop()
	// A starved machine may cause an election, which is worth its lines.
	if news := readFile(s.path("n1.log"))[logged:]; news != "" && !regexp.MustCompile(`leader|member`).MatchString(news) {
		t.Errorf("with all well, n1 logged:\n%s", news)
	}
}

// prepare runs those of a section's commands that need no container engine.
func (m *machines) prepare(section string) (script string) {
	needPrograms(m.t, "bash", "mkdir")
	script = commands(m.t, "containers.md#"+section)
	// A command in a pod reaches its node at 127.0.0.1, which here is one of these.
	script = strings.Replace(script, "'logd=", "'logd=10.0.0.1,10.0.0.2,10.0.0.3,", 1)
	m.shell("set -e\n" + strings.Join(regexp.MustCompile(`(?m)^(logd cert|logd token|mkdir) .*`).FindAllString(script, -1), "\n"))
	return script
}

// startContainer starts container i as a process. Its mounts map a path inside to one outside,
// and its hosts' names become the machines' addresses. It returns how to start it again.
func (m *machines) startContainer(i int, hosts, args, env []string, mounts map[string]string) (start func()) {
	root := m.path(fmt.Sprint("container", i))
	for inside, outside := range mounts {
		testkit.Check(m.t, os.MkdirAll(filepath.Dir(root+inside), 0o700))
		testkit.Must(os.Stat(outside))
		testkit.Check(m.t, os.Symlink(outside, root+inside))
	}
	pairs := []string{"=/", "=" + root + "/", "0.0.0.0:", fmt.Sprint(m.subnet, i+1, ":")}
	for j, host := range hosts {
		pairs = append(pairs, host+":", fmt.Sprint(m.subnet, j+1, ":"))
	}
	place := func(list []string) []string {
		return strings.Fields(strings.NewReplacer(pairs...).Replace(strings.Join(list, " ")))
	}
	start = func() {
		testkit.Check(m.t, m.start(hosts[i], append([]string{m.path("bin/logd")}, place(args)...), place(env)))
	}
	start()
	return start
}

// found founds the cluster through a name that clients are told to use, and uses it.
func (m *machines) found(name string) *client.Client {
	config := m.tls()
	config.ServerName = name
	c, ctx := m.connect("root", config), m.t.Context()
	testkit.Must(c.InitCluster(ctx))
	testkit.Must(c.DeclareTopic(ctx, "t", api.TopicSettings{}))
	appendNoise(m.t, c, "t", 1, 10)
	if v := testkit.Must(c.VerifyCluster(ctx)); !v.Agree || len(v.Members) != 3 {
		m.t.Errorf("got %+v", v)
	}
	return c
}

func TestTheComposeFileStartsACluster(t *testing.T) {
	needPrograms(t, "docker-compose")
	m := newMachines(t)
	m.prepare("Docker Compose")
	var file struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []any
		}
	}
	m.shell("cp deploy/docker/compose.yaml . && docker-compose -f compose.yaml config > resolved.yaml", "LOGD_USER=1000:1000", "HOME="+m.dir)
	testkit.Check(t, yaml.Unmarshal([]byte(readFile(m.path("resolved.yaml"))), &file))
	hosts := []string{"n1", "n2", "n3"}
	for i, host := range hosts {
		service, mounts := file.Services[host], map[string]string{}
		for _, volume := range service.Volumes {
			if long, ok := volume.(map[string]any); ok { // As version 2 of Compose prints it.
				volume = fmt.Sprint(long["source"], ":", long["target"])
			}
			parts := strings.Split(volume.(string), ":")
			mounts[parts[1]] = parts[0]
		}
		var env []string
		for name, value := range service.Environment {
			env = append(env, name+"="+value)
		}
		m.startContainer(i, hosts, service.Command, env, mounts)
	}
	m.found("127.0.0.1")
}

func TestTheStatefulSetStartsAClusterThatAnUpgradeLeavesItsMajority(t *testing.T) {
	m := newMachines(t)
	needPrograms(t, "curl", "jq")
	script := m.prepare("Kubernetes")
	type probe struct {
		Get struct{ Path, Scheme string } `yaml:"httpGet"`
	}
	var set struct {
		Metadata struct{ Name string }
		Spec     struct {
			Service  string `yaml:"serviceName"`
			Replicas int
			Update   struct{ Type string } `yaml:"updateStrategy"`
			Template struct {
				Spec struct {
					Containers []struct {
						Args   []string
						Mounts []struct {
							Name string
							Path string `yaml:"mountPath"`
						} `yaml:"volumeMounts"`
						Startup   probe `yaml:"startupProbe"`
						Liveness  probe `yaml:"livenessProbe"`
						Readiness probe `yaml:"readinessProbe"`
					}
				}
			}
		}
	}
	documents := strings.Split(readFile(m.path("deploy/kubernetes/logd.yaml")), "\n---\n")
	for _, document := range documents {
		testkit.Check(t, yaml.Unmarshal([]byte(document), &set)) // The last one is the set.
	}
	container := set.Spec.Template.Spec.Containers[0]
	var pods, hosts []string
	for i := range set.Spec.Replicas {
		pods = append(pods, fmt.Sprint(set.Metadata.Name, "-", i))
		hosts = append(hosts, pods[i]+"."+set.Spec.Service)
	}
	starts := map[string]func(){}
	for i, pod := range pods {
		mounts := map[string]string{}
		for _, mount := range container.Mounts {
			if mount.Name == "data" {
				mounts[mount.Path] = t.TempDir()
				continue
			}
			for _, file := range regexp.MustCompile(`--from-file=(\S+)`).FindAllStringSubmatch(script, -1) {
				mounts[filepath.Join(mount.Path, filepath.Base(file[1]))] = m.path(file[1])
			}
		}
		args := slices.Clone(container.Args)
		for j := range args {
			args[j] = strings.ReplaceAll(args[j], "$(POD)", pod)
		}
		starts[pod] = m.startContainer(i, hosts, args, nil, mounts)
	}

	config := m.tls()
	config.ServerName = "logd.events.svc"
	kubelet := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	passes := func(p probe) bool {
		resp, err := kubelet.Get(strings.ToLower(p.Get.Scheme) + "://" + m.subnet + "1:7400" + p.Get.Path)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}
	testkit.Eventually(t, "the pod has started", func() bool { return passes(container.Startup) && passes(container.Liveness) })
	if passes(container.Readiness) {
		t.Error("it is ready without a cluster")
	}
	m.found(hosts[0] + ".events.svc")
	testkit.Eventually(t, "the pod is ready", func() bool { return passes(container.Readiness) })

	if set.Spec.Update.Type != "OnDelete" {
		t.Error("a new image would restart a pod while another is down")
	}
	// The last pod is down until the upgrade has had to wait for it.
	_ = m.stop(hosts[2], syscall.SIGKILL)
	var evictions, waits atomic.Int64
	kubernetes := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pod := r.URL.Path[1:]
		if pod == "sleep" {
			waits.Add(1)
			starts[pods[2]]()
			return
		}
		if evictions.Add(1); waits.Load() == 0 {
			t.Errorf("%s was evicted while %s was down", pod, pods[2])
		}
		_ = m.stop(pod+"."+set.Spec.Service, syscall.SIGTERM)
		starts[pod]()
	}))
	defer kubernetes.Close()
	upgrade := strings.ReplaceAll(commands(t, "containers.md#Upgrading on Kubernetes"), "--wait 2m", "--wait 3s")
	m.shell(readFile("testdata/kubectl.sh")+upgrade, "KUBERNETES="+kubernetes.URL)
	if evictions.Load() != 3 {
		t.Errorf("%d pods were evicted", evictions.Load())
	}
}
