package consumer

import (
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/protocol/wire"
)

func instanceCommand() *cobra.Command {
	return command.ClientGroup("instance", "See the processes that run consumers", &cobra.Command{
		Use:         "list",
		Short:       "List the instances and their partitions",
		Example:     "  logd instance list",
		Annotations: command.PrintsJSON("{instances}"),
		RunE: command.WithClient(func(cmd *cobra.Command, c *command.Client, _ []string) (*command.Result, error) {
			instances, err := c.Instances(cmd.Context())
			return command.NewResult(wire.InstanceList{Instances: instances}, func(w io.Writer) {
				output.Row(w, "INSTANCE", "HOST", "CONSUMER", "PARTITIONS")
				for _, in := range instances {
					for _, key := range in.Consumers {
						output.Row(w, in.Instance, in.Host, key, ownedPartitions(in, key))
					}
				}
			}), err
		}),
	})
}

// ownedPartitions returns text like "orders:0,1 refunds:0,1".
func ownedPartitions(in api.Instance, key api.ConsumerKey) string {
	var topics []string
	numbers := map[string][]string{}
	for _, p := range in.Partitions {
		if p.ConsumerKey != key {
			continue
		}
		if numbers[p.Topic] == nil {
			topics = append(topics, p.Topic)
		}
		numbers[p.Topic] = append(numbers[p.Topic], strconv.Itoa(p.Partition))
	}
	for i, topic := range topics {
		topics[i] += ":" + strings.Join(numbers[topic], ",")
	}
	return strings.Join(topics, " ")
}
