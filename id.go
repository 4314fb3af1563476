package tracker

import "github.com/tracker/tracker/internal/message"

// ID identifies a tracked message. Its text is the message's x-tracker-id header: 26 letters and digits, which sort by time.
// IDs can be compared and used as map keys. The zero ID is no message's.
type ID struct{ id message.ID }

// ParseID reads an ID's text, forgiving case and surrounding space.
func ParseID(text string) (ID, error) {
	id, err := message.ParseID(text)
	return ID{id}, err
}

func (id ID) String() string { return id.id.String() }

// Equal is ==, for libraries such as go-cmp that look for this method.
func (id ID) Equal(other ID) bool { return id == other }

// IsZero reports whether the ID is unset.
func (id ID) IsZero() bool { return id == ID{} }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.id.MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error { return id.id.UnmarshalText(text) }
