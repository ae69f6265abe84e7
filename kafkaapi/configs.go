package kafkaapi

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

func init() {
	register(0, 2, (*request).describeConfigs)
	register(0, 1, (*request).alterConfigs)
	register(0, 0, (*request).incrementalAlterConfigs)
}

func (r *request) describeConfigs(req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	b, err := r.newAdminBatch(len(req.Resources))
	if err != nil {
		return nil, err
	}
	resp := kmsg.NewPtrDescribeConfigsResponse()
	for _, resource := range req.Resources {
		configs, err := b.configsOf(resource.ResourceType, resource.ResourceName)
		out := kmsg.DescribeConfigsResponseResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		for _, c := range configs {
			if len(resource.ConfigNames) > 0 && !slices.Contains(resource.ConfigNames, c.name) {
				continue
			}
			source := kmsg.ConfigSourceDefaultConfig
			if c.chosen {
				source = kmsg.ConfigSourceDynamicTopicConfig
			}
			out.Configs = append(out.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: c.name, Value: &c.value, ReadOnly: c.readOnly, IsDefault: !c.chosen, Source: source})
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp, nil
}

func (b *adminBatch) configsOf(kind kmsg.ConfigResourceType, name string) (configs []config, err error) {
	switch kind {
	case kmsg.ConfigResourceTypeBroker:
		return b.brokerConfigs(), nil
	case kmsg.ConfigResourceTypeTopic:
		err = b.withSettings(name, func(s api.TopicSettings) error {
			configs = b.topicConfigs(s)
			return nil
		})
		return configs, err
	}
	return nil, refusal(kerr.InvalidRequest, "only topics and brokers have configs")
}

// withSettings calls do with a topic's present settings.
func (b *adminBatch) withSettings(topic string, do func(api.TopicSettings) error) error {
	return b.onTopic(topic, func() error {
		t, err := wire.GetTopic.Call(b.ctx, b.backend, &wire.TopicRequest{Topic: topic})
		if err != nil {
			return err
		}
		return do(t.TopicSettings)
	})
}

// alterConfigs replaces all of a topic's configs, so those that it leaves out get their defaults.
func (r *request) alterConfigs(req *kmsg.AlterConfigsRequest) (kmsg.Response, error) {
	b, err := r.newAdminBatch(len(req.Resources))
	if err != nil {
		return nil, err
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, resource := range req.Resources {
		configs := map[string]*string{retentionMs: nil, retentionBytes: nil, deleteRetentionMs: nil}
		for _, c := range resource.Configs {
			configs[c.Name] = c.Value
		}
		err := b.alter(resource.ResourceType, resource.ResourceName, configs, req.ValidateOnly)
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return resp, nil
}

func (r *request) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) (kmsg.Response, error) {
	b, err := r.newAdminBatch(len(req.Resources))
	if err != nil {
		return nil, err
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for _, resource := range req.Resources {
		configs, err := changedConfigs(resource.Configs)
		if err == nil {
			err = b.alter(resource.ResourceType, resource.ResourceName, configs, req.ValidateOnly)
		}
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return resp, nil
}

// changedConfigs returns the new value of each config, which is nil for its default.
func changedConfigs(changes []kmsg.IncrementalAlterConfigsRequestResourceConfig) (map[string]*string, error) {
	configs := map[string]*string{}
	for _, c := range changes {
		switch {
		case c.Op == kmsg.IncrementalAlterConfigOpDelete:
			configs[c.Name] = nil
		case c.Op == kmsg.IncrementalAlterConfigOpSet && c.Value != nil:
			configs[c.Name] = c.Value
		default:
			return nil, refusal(kerr.InvalidConfig, "%.200q can only be set to a value, or deleted", c.Name)
		}
	}
	return configs, nil
}

func (b *adminBatch) alter(kind kmsg.ConfigResourceType, topic string, configs map[string]*string, dryRun bool) error {
	if kind != kmsg.ConfigResourceTypeTopic {
		return refusal(kerr.InvalidRequest, "only a topic's configs can be changed")
	}
	return b.withSettings(topic, func(now api.TopicSettings) (err error) {
		put := &wire.KafkaPutTopicRequest{Exists: true, DryRun: dryRun}
		put.Topic = topic
		if put.TopicSettings, err = b.settingsFor(now, configs); err == nil {
			_, err = wire.KafkaPutTopic.Call(b.ctx, b.backend, put)
		}
		return err
	})
}
