package consume

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/client"
	"github.com/logd/logd/client/webhook"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

type routeFlags struct {
	consumer client.ConsumerConfig
	hook     webhook.Config
	handler  client.Handler[*client.Tx]
	// These may hold secrets, so prepare parses them: pflag's error for a value that
	// does not parse would print the value.
	secret, secretFile string
	headers            []string
}

func routeCommand() *cobra.Command {
	var f routeFlags
	cmd := &cobra.Command{
		Use:   "route NAME --topic T --url URL",
		Short: "Post a topic's records to a webhook",
		Long: `Run an instance of a route until SIGTERM or an interrupt. It posts each record to
the URL as a CloudEvent: at least once, and in order within a partition and for
each key. Run it several times to share the partitions.

Network errors, 408, 429 and 5xx are retried for as long as it takes. 410 halts the
route at once. A record that gets any other reply but 2xx halts it after
--max-attempts.

Other users of a machine can see a command line, so give what is secret as
LOGD_SECRET, LOGD_URL or LOGD_HEADER, or with --secret-file.`,
		Example: `  logd route shipping --topic orders --url https://example.com/hooks --start latest \
    --type order-placed --secret-file /run/secrets/shipping`,
		PreRunE: f.prepare,
		RunE:    command.WithClient(f.route),
	}
	flags := cmd.Flags()
	addConsumerFlags(cmd, &f.consumer)
	flags.StringVar(&f.hook.URL, "url", "", "the `URL` to post to")
	flags.StringVar(&f.secret, "secret", "", "the Standard Webhooks `secrets` to sign with, separated by spaces or commas")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` that holds the secrets")
	flags.BoolVar(&f.hook.Raw, "raw", false, "sign and send a value that is not JSON as it is, not as base64 in a JSON object")
	flags.StringArrayVar(&f.headers, "header", nil, "a `\"Name: value\"` to send with every request; repeat it for more")
	command.DurationVar(cmd, &f.hook.Timeout, "timeout", 15*time.Second, "the `time` that one request may take")
	_ = cmd.MarkFlagRequired("url")
	cmd.MarkFlagsMutuallyExclusive("secret", "secret-file")
	command.AddClientFlags(cmd)
	return cmd
}

// prepare builds the handler, and reports every mistake in the flags at once.
func (f *routeFlags) prepare(cmd *cobra.Command, _ []string) error {
	var problems [3]error
	f.hook.Header, problems[0] = parseHeaders(f.headers)
	if cmd.Flags().Changed("secret") || cmd.Flags().Changed("secret-file") {
		f.hook.Secrets, problems[1] = f.secrets()
	}
	f.handler, problems[2] = webhook.New(f.hook)
	if err := errors.Join(problems[:]...); err != nil {
		return exit.Usage(err)
	}
	return nil
}

func (f *routeFlags) route(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
	c.Conn.Logger().Info("routing", "route", args[0], "topics", strings.Join(f.consumer.Topics, ","), "signed", len(f.hook.Secrets) > 0)
	return nil, runConsumer(cmd.Context(), c.Conn.Logger(), client.Route(c.Client, args[0], f.consumer, f.handler))
}

// secrets fails if there are none, so that an empty file does not turn signing off.
func (f *routeFlags) secrets() (_ []string, err error) {
	text := f.secret
	if f.secretFile != "" {
		if text, err = command.ReadSecretFile("secret-file", f.secretFile); err != nil {
			return nil, err
		}
	}
	secrets := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(secrets) == 0 {
		return nil, errors.New("the secret is empty; to send without a signature, give neither --secret nor --secret-file")
	}
	return secrets, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New(`--header has no colon; write it as "Name: value"`)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}
