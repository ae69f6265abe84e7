package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// completionTimeout is how long a shell is kept waiting for names.
const completionTimeout = 2 * time.Second

// addCompletion adds the completion command, and has each argument completed by what
// its command's Use calls it, and each flag by its name.
func addCompletion(root *cobra.Command) {
	completeUnder(root)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a shell's script for completing commands and names"
	examples := map[string]string{
		"bash":       "  logd completion bash > ~/.local/share/bash-completion/completions/logd",
		"zsh":        `  logd completion zsh > "${fpath[1]}/_logd"`,
		"fish":       "  logd completion fish > ~/.config/fish/completions/logd.fish",
		"powershell": "  logd completion powershell | Out-String | Invoke-Expression",
	}
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
	command.AsGroup(completion)
}

func completeUnder(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			completeUnder(cmd)
			continue
		}
		cmd.ValidArgsFunction = completeArgument
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if complete := flagCompletion(f.Name); complete != nil {
				_ = cmd.RegisterFlagCompletionFunc(f.Name, complete) // A command's own wins.
			}
		})
	}
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var placeholder string
	if words := strings.Fields(cmd.Use)[1:]; len(args) < len(words) {
		placeholder = strings.Trim(words[len(args)], "[]")
	}
	switch placeholder {
	case "TOPIC":
		return fromServer(topicNames)(cmd, args, typed)
	case "CONSUMER":
		return fromServer(consumerNames)(cmd, args, typed)
	case "QUEUE":
		return fromServer(queueNames)(cmd, args, typed)
	case "MEMBER":
		return fromServer(memberNames)(cmd, args, typed)
	case "TOKEN":
		return fromServer(tokenNames)(cmd, args, typed)
	}
	if placeholder == "FILE" || len(args) > 0 && strings.Contains(cmd.Use, "COMMAND") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func flagCompletion(name string) cobra.CompletionFunc {
	oneOf := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	switch name {
	case "topic", "read", "append", "consume", "admin":
		return fromServer(topicNames)
	case "start", "to":
		return oneOf("earliest", "latest")
	case "kind":
		return oneOf("events", "read-model")
	case "on-poison", "on-gap":
		return oneOf("halt", "skip")
	case "distribution":
		return oneOf("partitioned", "single-owner")
	case "raft-log":
		return oneOf("bolt", "pebble")
	case "log-level":
		return oneOf("debug", "info", "warn", "error")
	}
	return nil
}

// fromServer completes with the names that list gives, or with none if it fails.
func fromServer(list func(context.Context, *client.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
		defer cancel()
		cmd.SetContext(ctx)
		_ = command.ReadEnvironment(cmd.Flags()) // Running the command will say what is wrong.
		conn, err := command.Connect(cmd, time.Millisecond)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer conn.Close()
		return slices.DeleteFunc(list(ctx, (*client.Client)(conn)), func(name string) bool {
			return !strings.HasPrefix(name, typed) || output.Escape(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

func topicNames(ctx context.Context, c *client.Client) []string {
	topics, _ := c.Topics(ctx)
	return namesOf(topics, func(t api.Topic) string { return t.Name })
}

// consumerNames has each consumer's key, and its bare name if no other has that.
func consumerNames(ctx context.Context, c *client.Client) (names []string) {
	reports, _ := c.Consumers(ctx)
	uses := map[string]int{}
	for _, r := range reports {
		uses[r.Name]++
	}
	for _, r := range reports {
		if names = append(names, r.String()); uses[r.Name] == 1 {
			names = append(names, r.Name)
		}
	}
	return names
}

func queueNames(ctx context.Context, c *client.Client) []string {
	reports, _ := c.Consumers(ctx)
	return namesOf(slices.DeleteFunc(reports, func(r api.Report) bool { return r.Type != api.Queue }), func(r api.Report) string { return r.Name })
}

func memberNames(ctx context.Context, c *client.Client) []string {
	cluster, _ := c.Cluster(ctx)
	return namesOf(cluster.Members, func(m api.Member) string { return m.Name })
}

func tokenNames(ctx context.Context, c *client.Client) []string {
	tokens, _ := c.Tokens(ctx)
	return namesOf(tokens, func(t api.Token) string { return t.Name })
}
