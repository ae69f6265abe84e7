package security

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/server/certs"
)

const (
	defaultSecretsDir = "logd-secrets"
	maxCertDays       = 36_500
)

func CertCommand() *cobra.Command {
	var dir string
	var days int
	create := &cobra.Command{
		Use:   "create NAME[=HOST,...]...",
		Short: "Make or renew the nodes' certificates",
		Long: `Write NAME.crt and NAME.key for each node, over any that are there. Each is good
for clients and for peers, under its name, its hosts and loopback.

They are signed by ca.crt and ca.key in the same directory, which are made on the
first run. Give ca.crt to nodes and clients, and keep ca.key away from both.`,
		Example: "  logd cert create --dir secrets n1=10.0.0.1,n1.example.com n2=10.0.0.2 n3=10.0.0.3",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if days < 1 || days > maxCertDays {
				return exit.Usage(fmt.Errorf("--days %d is not between 1 and %d", days, maxCertDays))
			}
			var nodes []certs.Node
			var problems []error
			for _, arg := range args {
				name, hosts, _ := strings.Cut(arg, "=")
				n := certs.Node{Name: name, Hosts: strings.FieldsFunc(hosts, func(r rune) bool { return r == ',' || r == ' ' })}
				nodes, problems = append(nodes, n), append(problems, n.Check())
			}
			if err := errors.Join(problems...); err != nil {
				return exit.Usage(err)
			}
			written, err := certs.Create(dir, time.Duration(days)*24*time.Hour, nodes...)
			return errors.Join(err, showFiles(cmd, written...))
		},
	}
	create.Flags().StringVar(&dir, "dir", defaultSecretsDir, "the `directory` for the files, created if it is missing")
	create.Flags().IntVar(&days, "days", 825, "how long the certificates last")
	command.AddJSONFlag(create)
	return command.Group("cert", "Make certificates for TLS", create)
}

// showFiles reports the files that a command wrote.
func showFiles(cmd *cobra.Command, paths ...string) error {
	return command.Show(cmd, struct {
		Files []string `json:"files"`
	}{paths}, func(w io.Writer) {
		for _, path := range paths {
			output.Row(w, path)
		}
	})
}
