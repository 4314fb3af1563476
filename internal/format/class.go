package format

import (
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// ClassRules numbers the rules of ForReplay. Raise it whenever they change, so that ledgers work their classes out again.
const ClassRules = 1

// plainProperties is far below the size at which a header may no longer fit.
const plainProperties = 96 << 10

// IsCurrentClass reports whether a class was worked out under today's rules.
func IsCurrentClass(class uint64) bool { return class>>56 == ClassRules }

// HasLikes reports whether a class is current, and says all that a replay changes.
func HasLikes(class uint64) bool { return IsCurrentClass(class) && class<<8 != 0 }

// ReplayClass is the same for contents in which a replay changes the same fields for the same reasons,
// whichever user sends it. A preview then needs to read only one content of each class.
func ReplayClass(id message.ID, content message.Content) uint64 {
	const rules = ClassRules << 56
	properties, err := wire.ParseProperties(content.Properties)
	if err != nil && !errors.Is(err, wire.ErrHeaders) || len(content.Properties) > plainProperties {
		return rules
	}
	replay := ForReplay("", properties, content.Body, "")
	if len(replay.Body) != len(content.Body) || wire.CheckContent(content.Properties, 0) != nil {
		return rules // What it was wrapped in, or what is wrong with it, is its own.
	}
	text := make([]byte, 0, 1024)
	add := func(part string) { text = append(append(text, part...), 0) }
	add(replay.RoutingKey)
	add(properties.UserID)
	if properties.Present()&wire.FlagUserID != 0 {
		add("from a user")
	}
	if carried, _ := replay.Properties.Headers.Get(message.IDHeader).Text(); carried == id.String() {
		add("carries its id")
	}
	for _, field := range replay.Properties.Headers {
		add(field.Key) // A custom format may leave any of them off.
	}
	for _, change := range replay.Changes {
		add(change.Field)
		add(change.Why)
	}
	return rules | xxhash.Sum64(text)>>8 | 1
}
