package message

import (
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"strings"
)

// IDHeader is the header that carries a message's ID.
const IDHeader = "x-tracker-id"

// ID identifies a tracked message across ledgers. It is 48 bits of Unix
// milliseconds, 40 bits naming the ledger that issued it, and 40 bits of that
// ledger's sequence, so ids sort by time both as bytes and as text.
type ID [16]byte

// Origin names a ledger within an ID.
type Origin [5]byte

// Seq is a message's position in one ledger, in the order first seen.
type Seq int64

const (
	idAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	idLength   = 26
	seqMask    = 1<<40 - 1
)

//nolint:gochecknoglobals // A lookup table that is never written.
var idEncoding = base32.NewEncoding(idAlphabet).WithPadding(base32.NoPadding)

// NewID builds the id that origin issues at the given time and position.
func NewID(at Instant, origin Origin, seq Seq) ID {
	var id ID
	binary.BigEndian.PutUint64(id[8:], uint64(seq))
	binary.BigEndian.PutUint64(id[:8], uint64(at/1000)<<16)
	copy(id[6:], origin[:])
	return id
}

// ParseID reads an id, forgiving case and surrounding space.
func ParseID(text string) (ID, error) {
	var id ID
	clean := strings.ToUpper(strings.TrimSpace(text))
	if len(clean) == idLength {
		// Printing it again refuses the spellings that differ only in unused bits.
		if _, err := idEncoding.Decode(id[:], []byte(clean)); err == nil && id.String() == clean {
			return id, nil
		}
	}
	return ID{}, fmt.Errorf("%.60q is not a tracker id, which is %d letters and digits", text, idLength)
}

func (id ID) String() string {
	var text [idLength]byte
	idEncoding.Encode(text[:], id[:])
	return string(text[:])
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return idEncoding.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// IsZero reports whether the id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Issued is when the id was issued, to the millisecond.
func (id ID) Issued() Instant { return Instant(binary.BigEndian.Uint64(id[:8])>>16) * 1000 }

// Origin is the ledger that issued the id.
func (id ID) Origin() Origin { return Origin(id[6:11]) }

// Seq is the id's position in the ledger that issued it.
func (id ID) Seq() Seq { return Seq(binary.BigEndian.Uint64(id[8:]) & seqMask) }
