package security

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wholefile"
)

func TokenCommand() *cobra.Command {
	remote := []*cobra.Command{
		createTokenCommand(),
		{
			Use: "list", Short: "List the tokens and their rights", Example: "  logd token list", Args: cobra.NoArgs,
			RunE: command.WithClient(listTokens),
		},
		revokeTokenCommand(),
		confirmTokenCommand(),
	}
	for _, verb := range remote {
		command.AddClientFlags(verb)
	}
	return command.Group("token", "Make, list, revoke and confirm bearer tokens", append(remote, rootTokenCommand())...)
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
		Args: cobra.ExactArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			secret, err := c.CreateTokenUntil(cmd.Context(), args[0], rights, expires)
			if err != nil {
				return err
			}
			return command.Show(cmd, struct {
				Name   string `json:"name"`
				Secret string `json:"secret"`
			}{args[0], secret}, func(w io.Writer) { output.Row(w, secret) })
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&rights.Read, "read", nil, "read these `topics`")
	flags.StringSliceVar(&rights.Append, "append", nil, "append to these `topics`")
	flags.StringSliceVar(&rights.Consume, "consume", nil, "read these `topics`, and declare and run their consumers")
	flags.StringSliceVar(&rights.Admin, "admin", nil, "do everything to these `topics` and their consumers; with *, to the cluster too")
	flags.BoolVar(&rights.Monitor, "monitor", false, "see the metrics and the cluster's status")
	command.ParsedVar(cmd, &expires, "expires", parseExpiry, "end the token at this `time`, or after a duration like 30d")
	return cmd
}

func parseExpiry(text string) (time.Time, error) {
	if d, err := command.ParseDuration(text); err == nil {
		return time.Now().Add(d).Truncate(time.Millisecond), nil
	}
	t, fault := jsonform.ParseTime(text)
	switch {
	case fault != nil:
		return t, fmt.Errorf("%w; or say how long, like 12h or 30d", fault)
	case t.IsZero(): // It would mean never.
		return t, errors.New("it has passed")
	}
	return t, nil
}

func listTokens(cmd *cobra.Command, c *client.Client, _ []string) error {
	tokens, err := c.Tokens(cmd.Context())
	if err != nil {
		return err
	}
	return command.Show(cmd, wire.TokenList{Tokens: tokens}, func(w io.Writer) { writeTokens(w, tokens...) })
}

func writeTokens(w io.Writer, tokens ...api.Token) {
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
}

// findTokens returns the tokens of these names, or fails if one is missing.
func findTokens(cmd *cobra.Command, c *client.Client, names []string) (found []api.Token, _ error) {
	tokens, err := c.Tokens(cmd.Context())
	if err != nil {
		return nil, err
	}
	for n, name := range names {
		i := slices.IndexFunc(tokens, func(t api.Token) bool { return t.Name == name })
		if i < 0 { // It may be a secret, given by mistake.
			return nil, fmt.Errorf("no token has that name (argument %d); `logd token list` lists them", n+1)
		}
		found = append(found, tokens[i])
	}
	return found, nil
}

func confirmTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "confirm TOKEN...",
		Short: "Accept tokens again after a restore",
		Long: `Accept tokens again after a restore or a recovery.

Those suspend every token, since they bring back any that was revoked in the lost
history. Confirm the tokens that should still work, and revoke the others.`,
		Example: "  logd token confirm shop prometheus",
		Args:    cobra.MinimumNArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			tokens, err := findTokens(cmd, c, args)
			if err != nil {
				return err
			}
			for i, name := range args {
				if tokens[i], err = c.ConfirmToken(cmd.Context(), name); err != nil {
					return fmt.Errorf("confirm token %s: %w", name, err)
				}
			}
			return command.Show(cmd, wire.TokenList{Tokens: tokens}, func(w io.Writer) { writeTokens(w, tokens...) })
		}),
	}
}

func revokeTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke TOKEN", Short: "End a token, and what is open under it", Example: "  logd token revoke shop", Args: cobra.ExactArgs(1),
		RunE: command.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			tokens, err := findTokens(cmd, c, args)
			if err != nil {
				return err
			}
			if ok, err := command.Confirm(cmd, "Revoke it?", tokens[0], func(w io.Writer) {
				writeTokens(w, tokens[0])
				output.Linef(w, "\nWhatever uses this token is refused from now on, and its secret cannot be made again.")
			}); !ok {
				return err
			}
			if err := c.RevokeToken(cmd.Context(), args[0]); err != nil {
				return err
			}
			return command.Show(cmd, tokens[0], func(w io.Writer) { output.Linef(w, "Revoked token %s.", args[0]) })
		}),
	}
	command.AddConfirmFlags(cmd)
	return cmd
}

func rootTokenCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "root",
		Short: "Make a root token, without a server",
		Long: `Write a new secret to root.token, and its hash to root.sha256.

A node that is given the hash with --auth-file asks clients for tokens, and lets
this one do everything. The secret itself belongs on no node. To replace a lost or
leaked one, make another and overwrite that file on every node; none needs a restart.`,
		Example: "  logd token root --dir secrets",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			secretFile, hashFile := filepath.Join(dir, "root.token"), filepath.Join(dir, "root.sha256")
			if _, err := os.Lstat(secretFile); err == nil {
				return fmt.Errorf("%s exists, and may be the only copy of a root token; move it away first", secretFile)
			}
			write := func(path string, mode os.FileMode, line string) error {
				return wholefile.Write(path, mode, func(w io.Writer) error {
					_, err := fmt.Fprintln(w, line)
					return err
				})
			}
			secret := wire.NewSecret()
			// The secret comes first: a hash alone would shut everyone out.
			if err := errors.Join(os.MkdirAll(dir, 0o700), write(secretFile, 0o600, secret)); err != nil {
				return err
			}
			if err := write(hashFile, 0o644, wire.HashSecret(secret)); err != nil {
				return err
			}
			return showFiles(cmd, secretFile, hashFile)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", defaultSecretsDir, "the `directory` for the files, created if it is missing")
	command.AddJSONFlag(cmd)
	return cmd
}
