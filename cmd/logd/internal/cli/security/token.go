// Package security has the commands "logd token" and "logd cert".
package security

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wholefile"
)

// Commands returns this package's top-level commands.
func Commands() []*cobra.Command {
	tokens := command.Group("token", "Make, list, revoke and confirm bearer tokens",
		createTokenCommand(),
		&cobra.Command{
			Use:         "list",
			Short:       "List the tokens and their rights",
			Example:     "  logd token list",
			Annotations: command.PrintsJSON("{tokens}"),
			RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
				tokens, err := c.Tokens(cmd.Context())
				return tokensResult(tokens...), err
			}),
		},
		revokeTokenCommand(),
		confirmTokenCommand(),
	)
	for _, cmd := range tokens.Commands() {
		command.AddClientFlags(cmd)
	}
	tokens.AddCommand(rootTokenCommand()) // It needs no server.
	return []*cobra.Command{tokens, command.Group("cert", "Make certificates for TLS", createCertCommand())}
}

func createTokenCommand() *cobra.Command {
	var rights api.Rights
	var expires time.Time
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print its secret",
		Long: `Make a token, and print its secret, which cannot be shown again.

Each right takes topic names, or prefixes that end in *. A lone * is every topic.`,
		Example: `  logd token create shop --append 'shop.*' --consume 'shop.*' > shop.token
  logd token create prometheus --monitor
  logd token create audit --read '*' --expires 30d`,
		Annotations: command.PrintsJSON("{name, secret}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, args []string) (*command.Result, error) {
			secret, err := c.CreateTokenUntil(cmd.Context(), args[0], rights, expires)
			return command.Message(struct {
				Name   string `json:"name"`
				Secret string `json:"secret"`
			}{args[0], secret}, "%s", secret), err
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&rights.Read, "read", nil, "read these `topics`")
	flags.StringSliceVar(&rights.Append, "append", nil, "append to these `topics`")
	flags.StringSliceVar(&rights.Consume, "consume", nil, "read these `topics`, and declare and run their consumers")
	flags.StringSliceVar(&rights.Admin, "admin", nil, "do everything to these `topics` and their consumers; with *, to the cluster too")
	flags.BoolVar(&rights.Monitor, "monitor", false, "see the metrics and the cluster's status")
	command.ParsedVar(cmd, &expires, "expires", parseExpiry, "expire at this `time`, or after a duration like 30d")
	return cmd
}

// parseExpiry reads a time, or a duration from now.
func parseExpiry(text string) (time.Time, error) {
	if d, err := command.ParseDuration(text); err == nil {
		return time.Now().Add(d).Truncate(time.Millisecond), nil
	}
	t, err := jsonform.ParseTime(text)
	switch {
	case err != nil:
		return t, fmt.Errorf("%w; or say how long, like 12h or 30d", err)
	case t.IsZero(): // The zero time would mean that it never expires.
		return t, errors.New("it has passed")
	}
	return t, nil
}

func tokensResult(tokens ...api.Token) *command.Result {
	return command.NewResult(wire.TokenList{Tokens: tokens}, func(w io.Writer) {
		output.Row(w, "NAME", "READ", "APPEND", "CONSUME", "ADMIN", "MONITOR", "CREATED", "EXPIRES", "STATE")
		for _, t := range tokens {
			expires, state := any("never"), "active"
			if t.Suspended {
				state = "suspended"
			}
			if !t.Expires.IsZero() {
				if expires = t.Expires; time.Now().After(t.Expires) {
					state = "expired"
				}
			}
			output.Row(w, t.Name, t.Read, t.Append, t.Consume, t.Admin, t.Monitor, t.Created, expires, state)
		}
	})
}

// withTokens calls run with the tokens that the arguments name, if all of them exist.
func withTokens(run func(*cobra.Command, *command.Client, []api.Token) (*command.Result, error)) command.RunE {
	return command.WithClient(func(cmd *cobra.Command, c *command.Client, names []string) (*command.Result, error) {
		tokens, err := c.Tokens(cmd.Context())
		if err != nil {
			return nil, err
		}
		var found []api.Token
		for n, name := range names {
			i := slices.IndexFunc(tokens, func(t api.Token) bool { return t.Name == name })
			if i < 0 { // The error leaves out the name, which may be a secret given by mistake.
				return nil, fmt.Errorf("no token has that name (argument %d); `logd token list` lists them", n+1)
			}
			found = append(found, tokens[i])
		}
		return run(cmd, c, found)
	})
}

func confirmTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "confirm TOKEN...",
		Short: "Accept tokens again after a restore",
		Long: `Accept tokens again after a restore or a recovery.

Both suspend every token, because they may bring back tokens that had been revoked.
Confirm the tokens that should still work, and revoke the others.`,
		Example:     "  logd token confirm shop prometheus",
		Annotations: command.PrintsJSON("{tokens}"),
		RunE: withTokens(func(cmd *cobra.Command, c *command.Client, tokens []api.Token) (_ *command.Result, err error) {
			for i, t := range tokens {
				if tokens[i], err = c.ConfirmToken(cmd.Context(), t.Name); err != nil {
					return nil, fmt.Errorf("confirm token %s: %w", t.Name, err)
				}
			}
			return tokensResult(tokens...), nil
		}),
	}
}

func revokeTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "revoke TOKEN",
		Short:       "Revoke a token, and end its open requests",
		Example:     "  logd token revoke shop",
		Annotations: command.PrintsJSON("the token"),
		RunE: withTokens(func(cmd *cobra.Command, c *command.Client, tokens []api.Token) (*command.Result, error) {
			t := tokens[0]
			if ok, err := command.Confirm(cmd, "Revoke it?", t, func(w io.Writer) {
				tokensResult(t).Text(w)
				output.Linef(w, "\nWhatever uses this token is refused from now on, and its secret cannot be made again.")
			}); !ok {
				return nil, err
			}
			return command.Message(t, "Revoked token %s.", t.Name), c.RevokeToken(cmd.Context(), t.Name)
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func rootTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "root",
		Short: "Make a root token, without a server",
		Long: `Write a new secret to root.token, and its hash to root.sha256.

A node that is given the hash with --auth-file asks clients for tokens, and lets
this one do everything. Keep the secret itself off the nodes. To replace a lost or
leaked one, make another and overwrite that file on every node; none needs a restart.`,
		Example: "  logd token root --dir secrets",
	}
	return writingFiles(cmd, func(dir string, _ []string) ([]string, error) {
		secretFile, hashFile := filepath.Join(dir, "root.token"), filepath.Join(dir, "root.sha256")
		if _, err := os.Lstat(secretFile); err == nil {
			return nil, fmt.Errorf("%s exists, and may be the only copy of a root token; move it away first", secretFile)
		}
		write := func(path string, mode os.FileMode, line string) error {
			return wholefile.Write(path, mode, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, line)
				return err
			})
		}
		secret := wire.NewSecret()
		// Write the secret first: a hash without its secret would lock everyone out.
		if err := errors.Join(os.MkdirAll(dir, 0o700), write(secretFile, 0o600, secret)); err != nil {
			return nil, err
		}
		if err := write(hashFile, 0o644, wire.HashSecret(secret)); err != nil {
			return nil, err
		}
		return []string{secretFile, hashFile}, nil
	})
}

// writingFiles completes cmd, which writes files in --dir. It prints the paths that write
// returns, even with an error, so that the user knows which files have changed.
func writingFiles(cmd *cobra.Command, write func(dir string, args []string) ([]string, error)) *cobra.Command {
	dir := cmd.Flags().String("dir", "logd-secrets", "the `directory` for the files, created if it is missing")
	command.AddJSONFlag(cmd)
	cmd.Annotations = command.PrintsJSON("{files}")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, err := write(*dir, args)
		if len(paths) == 0 {
			return err
		}
		return errors.Join(err, command.Message(map[string][]string{"files": paths}, "%s", strings.Join(paths, "\n")).Print(cmd))
	}
	return cmd
}
