package interop

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

// runProgram gives a program each message as a line of its key and value. The program prints
// lines of a partition, an offset, a key, "type=" and a type, and a value. Tabs separate the
// fields. When ctx ends, it gets SIGTERM, and must exit with status 0.
func runProgram(ctx context.Context, args []string, messages <-chan message, printed func(message)) error {
	cmd := child.Command(args[0], args[1:]...)
	var stderr bytes.Buffer
	output, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	if messages != nil {
		go func() {
			for m := range messages {
				_, _ = fmt.Fprintf(stdin, "%s\t%s\n", m.Key, m.Value) // The exit status tells why it failed.
			}
			_ = stdin.Close()
		}()
	}
	go func() { _ = stdout.CloseWithError(process.Wait()) }()
	defer context.AfterFunc(ctx, func() {
		process.Signal(syscall.SIGTERM)
		time.AfterFunc(testkit.Patience, process.Kill)
	})()

	lines := bufio.NewScanner(output)
	for lines.Scan() {
		var m message
		if _, err := fmt.Sscanf(lines.Text(), "%d\t%d\t%s\ttype=%s\t%s", &m.Partition, &m.Offset, &m.Key, &m.Type, &m.Value); err != nil {
			_ = output.Close()
			process.Kill()
			return fmt.Errorf("%s printed %q: %w", args[0], lines.Text(), err)
		}
		printed(m)
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args[0], err, stderr.Bytes()[max(0, stderr.Len()-4000):])
	}
	return nil
}

// script is an interpreter and a file of testdata/, which takes a verb and the settings as JSON.
type script struct{ interpreter, file string }

func (p script) args(verb string, s settings) []string {
	return []string{p.interpreter, "testdata/" + p.file, verb, string(testkit.Must(json.Marshal(s)))}
}

func (p script) produce(ctx context.Context, s settings, messages <-chan message, acked func(message)) error {
	return runProgram(ctx, p.args("produce", s), messages, acked)
}

func (p script) consume(ctx context.Context, s settings, got func(message)) error {
	return runProgram(ctx, p.args("consume", s), nil, got)
}

func (p script) administer(ctx context.Context, s settings) error {
	return runProgram(ctx, p.args("administer", s), nil, func(message) {})
}

func findPython(modules, file string) func(*testing.T) driver {
	return func(t *testing.T) driver {
		// Debian's packages are for the system's Python, which may not be the first on the PATH.
		for _, python := range []string{"python3", "/usr/bin/python3"} {
			if python = cmp.Or(os.Getenv("LOGD_TEST_PYTHON"), python); exec.Command(python, "-c", "import "+modules).Run() == nil {
				return script{python, file}
			}
		}
		testkit.Missing(t, "Python with "+modules)
		return nil
	}
}

func findKafkaJS(t *testing.T) driver {
	if exec.Command("node", "-e", "require('./testdata/node_modules/kafkajs')").Run() != nil {
		testkit.Missing(t, "Node.js, and `npm install` in testdata/")
	}
	return script{"node", "with_kafkajs.js"}
}

// kcat knows whether its librdkafka has telemetry to turn off.
type kcat struct{ hasTelemetry bool }

func findKcat(t *testing.T) driver {
	properties, err := exec.Command("kcat", "-X", "list").Output()
	if err != nil {
		testkit.Missing(t, "kcat")
	}
	return kcat{bytes.Contains(properties, []byte("enable.metrics.push"))}
}

func (d kcat) args(s settings, more ...string) []string {
	// An empty file keeps out the user's own settings, which may name other brokers.
	args := []string{"kcat", "-F", os.DevNull, "-b", strings.Join(s.Brokers, ",")}
	if d.hasTelemetry {
		args = append(args, "-X", "enable.metrics.push=false")
	}
	if s.Idempotent {
		args = append(args, "-X", "enable.idempotence=true")
	}
	if s.Codec != "" {
		args = append(args, "-X", "compression.codec="+s.Codec)
	}
	if s.Token != "" {
		args = append(args, "-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location="+s.CAFile,
			"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username="+userName, "-X", "sasl.password="+s.Token)
	}
	return append(args, more...)
}

// produce goes by the exit status, which is 0 only if every message was acknowledged.
func (d kcat) produce(ctx context.Context, s settings, messages <-chan message, acked func(message)) error {
	var sent messageList
	copies := make(chan message)
	go func() {
		defer close(copies)
		for m := range messages {
			sent.add(m)
			copies <- m
		}
	}()
	if err := runProgram(ctx, d.args(s, "-P", "-t", s.Topic, "-K", `\t`, "-H", "type="+orderType), copies, acked); err != nil {
		return err
	}
	for _, m := range sent.all() {
		m.Offset = unknownOffset
		acked(m)
	}
	return nil
}

func (d kcat) consume(ctx context.Context, s settings, got func(message)) error {
	return runProgram(ctx, d.args(s, "-G", s.Group, "-X", "auto.offset.reset=earliest", "-u", "-f", `%p\t%o\t%k\t%h\t%s\n`, s.Topic), nil, got)
}
