package log

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// NewSettings returns the defaults for a kind of topic.
func NewSettings(kind api.TopicKind) Settings {
	if kind == api.ReadModel {
		return Settings{Kind: kind, TombstoneRetention: api.DefaultTombstoneRetention}
	}
	return Settings{Kind: api.Events}
}

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}

// CheckSettings validates a topic's settings without looking at the state.
func CheckSettings(s *api.TopicSettings) *api.Error {
	notNegative := func(field string, n int64) *api.Error {
		if n < 0 {
			return validate.Invalid(field, "it is negative")
		}
		return nil
	}
	return cmp.Or(
		validate.Count("partitions", s.Partitions, api.MaxPartitions), validate.Choice("kind", s.Kind, api.Events, api.ReadModel),
		notNegative("retention.max_age", int64(valueOr(s.Retention.MaxAge, 0))),
		notNegative("retention.max_bytes", valueOr(s.Retention.MaxBytes, 0)),
		notNegative("retention.local_max_age", int64(valueOr(s.Retention.LocalMaxAge, 0))),
		notNegative("retention.local_max_bytes", valueOr(s.Retention.LocalMaxBytes, 0)),
		notNegative("tombstone_retention", int64(valueOr(s.TombstoneRetention, 0))),
	)
}

// With returns s updated with the fields that next sets.
func (s Settings) With(next *api.TopicSettings) (Settings, *api.Error) {
	s.MaxAge, s.MaxBytes = valueOr(next.Retention.MaxAge, s.MaxAge), valueOr(next.Retention.MaxBytes, s.MaxBytes)
	s.UntilConsumed = valueOr(next.Retention.UntilConsumed, s.UntilConsumed)
	s.LocalMaxAge, s.LocalMaxBytes = valueOr(next.Retention.LocalMaxAge, s.LocalMaxAge), valueOr(next.Retention.LocalMaxBytes, s.LocalMaxBytes)
	s.TombstoneRetention = valueOr(next.TombstoneRetention, s.TombstoneRetention)
	switch {
	case cmp.Or(next.Kind, s.Kind) != s.Kind:
		return s, validate.Invalid("kind", "the topic's kind is %s, and cannot change", s.Kind)
	case s.Kind == api.ReadModel && (s.MaxAge != 0 || s.MaxBytes != 0 || s.UntilConsumed || s.LocalMaxAge != 0 || s.LocalMaxBytes != 0):
		return s, validate.Invalid("retention", "a read model keeps the latest record of every key; retention is for topics of kind events")
	case s.Kind == api.Events && s.TombstoneRetention != 0:
		return s, validate.Invalid("tombstone_retention", "it is for topics of kind read-model")
	}
	return s, nil
}

// Describe returns a topic's settings and figures.
func (r *Reader) Describe(t *Topic) api.Topic {
	out := api.Topic{
		Name: t.Name, TopicSettings: api.TopicSettings{Partitions: len(t.Partitions), Kind: t.Kind},
		HighWaterMark: t.HighWaterMark, Oldest: r.Oldest(t), Records: t.Records, Bytes: t.Bytes,
	}
	if owner := t.Owner.Key(); owner.Type == api.Saga {
		out.Saga = owner.Name
	} else {
		out.Projection = owner.Name
	}
	if t.IsReadModel() {
		out.Keys, out.TombstoneRetention = new(t.Keys), new(t.TombstoneRetention)
	}
	if t.MaxAge != 0 {
		out.Retention.MaxAge = new(t.MaxAge)
	}
	if t.MaxBytes != 0 {
		out.Retention.MaxBytes = new(t.MaxBytes)
	}
	if t.UntilConsumed {
		out.Retention.UntilConsumed = new(true)
	}
	if t.LocalMaxAge != 0 {
		out.Retention.LocalMaxAge = new(t.LocalMaxAge)
	}
	if t.LocalMaxBytes != 0 {
		out.Retention.LocalMaxBytes = new(t.LocalMaxBytes)
	}
	if t.Cold.Records > 0 {
		out.Cold = api.ColdRecords(t.Cold)
	}
	return out
}
