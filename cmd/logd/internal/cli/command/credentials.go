package command

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/server/certs"
)

func addCredentialFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.String("token", "", "a token's `secret`; other users can see a command line, so prefer LOGD_TOKEN or --token-file")
	flags.String("token-file", "", "the `file` that holds a token's secret")
	flags.String("ca", "", "use TLS, and trust the authority in this PEM `file` (default: the system's, for an https:// address)")
}

func readCredentials(cmd *cobra.Command, cfg *client.Config) (err error) {
	cfg.Token, _ = cmd.Flags().GetString("token")
	path, _ := cmd.Flags().GetString("token-file")
	if cfg.Token != "" && path != "" { // A flag wins over the other one's variable.
		inherited := FromVariable(cmd, "token-file")
		if inherited == FromVariable(cmd, "token") {
			return errors.New("both --token and --token-file are set, by flag or by variable; unset one")
		} else if inherited {
			path = ""
		}
	}
	if path != "" {
		secret, err := os.ReadFile(path)
		if err != nil {
			// The path is not shown: it may be the secret itself, given by mistake.
			return fmt.Errorf("cannot read --token-file: %w", errors.Unwrap(err))
		}
		cfg.Token = strings.TrimPrefix(string(secret), "\ufeff")
	}
	if path, _ := cmd.Flags().GetString("ca"); path != "" {
		if cfg.TLS, err = certs.Trusting(path); err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
	}
	return nil
}
