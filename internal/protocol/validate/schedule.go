package validate

import (
	"cmp"

	"github.com/logd/logd/api"
)

// Schedule checks a schedule's topic and name.
func Schedule(key api.ScheduleKey) *api.Error {
	switch key.Name {
	case "":
		return Invalid("name", "a schedule needs one")
	case ".", "..":
		return Invalid("name", "%q cannot be part of a URL; choose another", key.Name)
	}
	return cmp.Or(Name("topic", key.Topic), Text("name", key.Name, api.MaxScheduleNameBytes))
}
