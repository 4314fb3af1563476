package ledger

import (
	"encoding/binary"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// maxText bounds a stored name or reason. A longer reason is cut.
const maxText = 16 << 10

func appendNumber[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint32](dst []byte, n T) []byte {
	return binary.AppendVarint(dst, int64(n))
}

func appendText(dst []byte, text string) []byte {
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return append(appendNumber(dst, len(text)), text...)
}

// decoder reads from a string, so that the texts it returns need no copying. After an error it returns zeros.
type decoder struct {
	rest string
	err  error
	// mask, if set, masks again the errors that other rules masked. staleMasks is set once it has.
	mask       *masker
	staleMasks bool
	// version is the latest that a record has given.
	version message.Version
}

// writerDecoder reads what is to be stored again.
func (l *Ledger) writerDecoder(encoded string) decoder {
	return decoder{rest: encoded, mask: l.mask}
}

// encoder writes one record.
type encoder struct {
	// fingerprint is that of the rules that masked its errors.
	fingerprint uint32
	version     message.Version
}

func (d *decoder) more() bool { return d.rest != "" }

func (d *decoder) fail() { d.rest, d.err = "", ErrDamaged }

func (d *decoder) number() int64 {
	var zigzag uint64
	for i, rest := 0, d.rest; i < len(rest) && i < binary.MaxVarintLen64; i++ {
		zigzag |= uint64(rest[i]&0x7f) << (7 * i & 63)
		if rest[i] < 0x80 {
			d.rest = rest[i+1:]
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	d.fail()
	return 0
}

func (d *decoder) bytes(n int64) string {
	if n < 0 || n > int64(len(d.rest)) {
		d.fail()
		return ""
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) text() string { return d.bytes(d.number()) }

func (d *decoder) uint32() uint32 {
	var bytes [4]byte
	copy(bytes[:], d.bytes(int64(len(bytes))))
	return binary.LittleEndian.Uint32(bytes[:])
}

func (d *decoder) uint64() uint64 { return uint64(d.uint32()) | uint64(d.uint32())<<32 }

func (d *decoder) id() (id message.ID) {
	copy(id[:], d.bytes(int64(len(id))))
	return id
}

// count reads the length of a list whose elements take at least a byte each.
func (d *decoder) count() int {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

// parts says which optional parts of a record follow. Its values are stored in ledgers: append only.
type parts int64

func when(present bool, part parts) parts {
	if present {
		return part
	}
	return 0
}
