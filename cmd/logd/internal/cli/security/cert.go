package security

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/server/certs"
)

const maxCertDays = 36_500

func createCertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME[=HOST,...]...",
		Short: "Make or renew the nodes' certificates",
		Long: `Write NAME.crt and NAME.key for each node, replacing any that exist. Each is valid
for clients and for peers, under its name, its hosts and loopback.

They are signed by ca.crt and ca.key in the same directory, which are made on the
first run. Give ca.crt to nodes and clients, and keep ca.key away from both.`,
		Example: "  logd cert create --dir secrets n1=10.0.0.1,n1.example.com n2=10.0.0.2 n3=10.0.0.3",
	}
	days := cmd.Flags().Int("days", 825, "how long the certificates last")
	return writingFiles(cmd, func(dir string, args []string) ([]string, error) {
		if *days < 1 || *days > maxCertDays {
			return nil, exit.Usage(fmt.Errorf("--days %d is not between 1 and %d", *days, maxCertDays))
		}
		var nodes []certs.Node
		var problems []error
		for _, arg := range args {
			name, hosts, _ := strings.Cut(arg, "=")
			n := certs.Node{Name: name, Hosts: strings.FieldsFunc(hosts, func(r rune) bool { return r == ',' || r == ' ' })}
			nodes, problems = append(nodes, n), append(problems, n.Check())
		}
		if err := errors.Join(problems...); err != nil {
			return nil, exit.Usage(err)
		}
		return certs.Create(dir, time.Duration(*days)*24*time.Hour, nodes...)
	})
}
