package wire

import (
	"encoding/binary"
	"fmt"
)

// MaxName is the most bytes that a name, routing key, header key or text property may have.
const MaxName = 255

// TooLongError reports something that AMQP has no room for.
type TooLongError struct {
	What        string
	Size, Limit int // in bytes
}

func (e *TooLongError) Error() string {
	return fmt.Sprintf("%s is too long: %d bytes, and the limit is %d", e.What, e.Size, e.Limit)
}

// CheckName returns a *TooLongError about what if name has more than MaxName bytes.
func CheckName(what, name string) error {
	if len(name) > MaxName {
		return &TooLongError{What: what, Size: len(name), Limit: MaxName}
	}
	return nil
}

type octets interface{ ~string | ~[]byte }

// cursor reads fields off the front of its input without copying. Past the end
// it yields zeros and sets failed, so a parser need only check once.
type cursor[B octets] struct {
	rest   B
	failed bool
}

func (c *cursor[B]) take(n uint64) B {
	if n > uint64(len(c.rest)) {
		c.rest, c.failed = c.rest[:0], true
		return c.rest
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor[B]) uint(width uint64) uint64 { return bigEndian(c.take(width)) }
func (c *cursor[B]) short() B                 { return c.take(c.uint(1)) }
func (c *cursor[B]) long() B                  { return c.take(c.uint(4)) }

func (c *cursor[B]) err(what string) error {
	if c.failed {
		return fmt.Errorf("%w %s: cut short", ErrMalformed, what)
	}
	return nil
}

func bigEndian[B octets](b B) (n uint64) {
	for i := range len(b) {
		n = n<<8 | uint64(b[i])
	}
	return n
}

// appendShort relies on its caller to have checked the length.
func appendShort(dst []byte, s string) []byte {
	return append(append(dst, byte(len(s))), s...)
}

func appendLong[B octets](dst []byte, b B) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(b))), b...)
}
