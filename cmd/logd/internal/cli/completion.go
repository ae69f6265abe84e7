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

// completionTimeout is the longest that a shell waits for names from the server.
const completionTimeout = 2 * time.Second

// completions holds the completers of arguments, by their placeholder in a Use line,
// and of flags, by name.
var completions = map[string]cobra.CompletionFunc{
	"TOPIC":    completeTopic,
	"CONSUMER": fromServer(consumerNames),
	"QUEUE":    fromServer(queueNames),
	"MEMBER":   fromServer(memberNames),
	"TOKEN":    fromServer(tokenNames),
	"FILE":     cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),

	"topic": completeTopic, "read": completeTopic, "append": completeTopic, "consume": completeTopic, "admin": completeTopic,
	"start": oneOf("earliest", "latest"), "to": oneOf("earliest", "latest"),
	"on-poison": oneOf("halt", "skip"), "on-gap": oneOf("halt", "skip"),
	"kind":         oneOf("events", "read-model"),
	"distribution": oneOf("partitioned", "single-owner"),
	"raft-log":     oneOf("segments", "bolt"),
	"log-level":    oneOf("debug", "info", "warn", "error"),
}

var completeTopic = fromServer(topicNames)

// addCompletion sets up completion for every command, and adds "logd completion".
func addCompletion(root *cobra.Command) {
	registerCompletions(root)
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
}

func registerCompletions(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			registerCompletions(cmd)
			continue
		}
		cmd.ValidArgsFunction = completeArgument
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if complete := completions[f.Name]; complete != nil {
				_ = cmd.RegisterFlagCompletionFunc(f.Name, complete) // It fails if the command has its own.
			}
		})
	}
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var placeholder string
	if all := command.Placeholders(cmd); len(args) < len(all) {
		placeholder = strings.Trim(all[len(args)], "[].")
	} else if strings.Contains(cmd.Use, "COMMAND") {
		placeholder = "FILE"
	}
	if complete := completions[placeholder]; complete != nil {
		return complete(cmd, args, typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// fromServer completes with the names that list returns. Errors are dropped here and in
// list: running the command will report them.
func fromServer(list func(context.Context, *client.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
		defer cancel()
		cmd.SetContext(ctx)
		_ = command.ReadEnvironment(cmd.Flags())
		c, err := command.Connect(cmd, time.Millisecond)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.Close()
		return slices.DeleteFunc(list(ctx, c.Client), func(name string) bool {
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

// consumerNames returns each consumer's TYPE/NAME, and its bare name if that is unique.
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
