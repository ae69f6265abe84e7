package auth

import "github.com/logd/logd/internal/protocol/wire"

func init() {
	rules[wire.KafkaNewProducer.Op] = rule{}
	rules[wire.KafkaPutTopic.Op] = rule{before: onTopic}
}
