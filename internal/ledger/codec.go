package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/tracker/tracker/internal/message"
)

// maxText bounds a stored name or reason. A longer reason is cut.
const maxText = 16 << 10

var errDamaged = errors.New("the ledger is damaged: a stored record cannot be read")

// compressor packs blocks and pages. It is safe for concurrent use, and checks what it unpacks.
type compressor struct {
	*zstd.Encoder
	*zstd.Decoder
	// quick leaves out entropy coding. Pages are written several times and read often, and are small beside their contents.
	quick *zstd.Encoder
}

func newCompressor() (*compressor, error) {
	level, window := zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10)
	encoder, encoderErr := zstd.NewWriter(nil, level, window, zstd.WithEncoderConcurrency(min(packers, runtime.GOMAXPROCS(0))))
	quick, quickErr := zstd.NewWriter(nil, level, window, zstd.WithEncoderConcurrency(1), zstd.WithNoEntropyCompression(true))
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(maxReaders))
	return &compressor{encoder, decoder, quick}, errors.Join(encoderErr, quickErr, err)
}

// unpacker is a column's destination that appends it, unpacked, to data. That spares a copy of the packed bytes.
type unpacker struct {
	zstd *compressor
	data []byte
	// raw may be scanned from an earlier column, to say that this one is not packed.
	raw bool
}

// Scan implements sql.Scanner.
func (u *unpacker) Scan(column any) (err error) {
	if stored, _ := column.([]byte); u.raw {
		u.data = append(u.data, stored...)
	} else if u.data, err = u.zstd.DecodeAll(stored, u.data); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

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
}

func (d *decoder) more() bool { return d.rest != "" }

func (d *decoder) fail() { d.rest, d.err = "", errDamaged }

func (d *decoder) number() int64 {
	var zigzag uint64
	for i := 0; i < len(d.rest) && i < binary.MaxVarintLen64; i++ {
		zigzag |= uint64(d.rest[i]&0x7f) << (7 * i)
		if d.rest[i] < 0x80 {
			d.rest = d.rest[i+1:]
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

const (
	envelopeAccepted parts = 1 << iota
	envelopeContinues
	envelopeParent
)

func appendEnvelope(dst []byte, e *message.Envelope) []byte {
	has := when(e.Accepted, envelopeAccepted) | when(e.Continues, envelopeContinues) | when(!e.Parent.IsZero(), envelopeParent)
	dst = appendNumber(appendNumber(dst, has), e.At)
	dst = appendCopy(appendText(dst, e.VHost), &e.Copy)
	dst = appendText(appendText(appendText(dst, e.Type), e.MessageID), e.CorrelationID)
	if has&envelopeParent != 0 {
		dst = append(dst, e.Parent[:]...)
	}
	return dst
}

func (d *decoder) envelope(e *message.Envelope) {
	has := parts(d.number())
	e.Accepted, e.Continues = has&envelopeAccepted != 0, has&envelopeContinues != 0
	e.At, e.VHost = message.Instant(d.number()), d.text()
	d.copy(&e.Copy)
	e.Type, e.MessageID, e.CorrelationID = d.text(), d.text(), d.text()
	if has&envelopeParent != 0 {
		e.Parent = d.id()
	}
}

func appendCopy(dst []byte, c *message.Copy) []byte {
	return appendRef(appendText(appendText(dst, c.Exchange), c.RoutingKey), c.Content)
}

func appendRef(dst []byte, ref message.ContentRef) []byte {
	return appendNumber(appendNumber(appendNumber(dst, ref.Offset), ref.PropertiesSize), ref.BodySize)
}

func (d *decoder) ref() message.ContentRef {
	return message.ContentRef{Offset: d.number(), PropertiesSize: int(d.number()), BodySize: int(d.number())}
}

func (d *decoder) copy(c *message.Copy) {
	c.Exchange, c.RoutingKey, c.Content = d.text(), d.text(), d.ref()
}

const (
	eventQueue parts = 1 << iota
	eventAttempt
	eventActor
	eventFlags
	eventReason
	eventCopy
	eventRetry
	eventAction
	eventSource
	eventRepeats
)

// appendEvent writes the event's time as its distance from since.
func appendEvent(dst []byte, e *message.Event, since message.Instant) []byte {
	has := when(e.Queue != "", eventQueue) | when(e.Attempt != 0, eventAttempt) | when(e.Actor != "", eventActor) |
		when(e.Flags != 0, eventFlags) | when(e.Reason != "", eventReason) | when(e.Copy != nil, eventCopy) |
		when(e.RetryAt != 0 || e.Step != 0, eventRetry) | when(e.Action != 0 || e.Via != 0 || e.Target != "", eventAction) |
		when(e.Source != "", eventSource) | when(e.Repeats != 0, eventRepeats)
	dst = appendNumber(appendNumber(appendNumber(dst, e.At-since), e.Kind), has)
	if has&eventQueue != 0 {
		dst = appendText(dst, e.Queue)
	}
	if has&eventAttempt != 0 {
		dst = appendNumber(dst, e.Attempt)
	}
	if has&eventActor != 0 {
		dst = appendText(dst, e.Actor)
	}
	if has&eventFlags != 0 {
		dst = appendNumber(dst, e.Flags)
	}
	if has&eventReason != 0 {
		dst = appendText(dst, e.Reason)
	}
	if has&eventCopy != 0 {
		dst = appendCopy(dst, e.Copy)
	}
	if has&eventRetry != 0 {
		dst = appendNumber(appendNumber(dst, e.RetryAt), e.Step)
	}
	if has&eventAction != 0 {
		dst = appendText(appendNumber(appendNumber(dst, e.Action), e.Via), e.Target)
	}
	if has&eventSource != 0 {
		dst = appendText(dst, e.Source)
	}
	if has&eventRepeats != 0 {
		dst = appendNumber(dst, e.Repeats)
	}
	return dst
}

// event fills a zero Event.
func (d *decoder) event(e *message.Event, since message.Instant) {
	e.At, e.Kind = since+message.Instant(d.number()), message.Kind(d.number())
	if e.Kind == 0 || e.Kind >= message.KindLimit {
		d.fail()
	}
	has := parts(d.number())
	if has&eventQueue != 0 {
		e.Queue = d.text()
	}
	if has&eventAttempt != 0 {
		e.Attempt = int(d.number())
	}
	if has&eventActor != 0 {
		e.Actor = d.text()
	}
	if has&eventFlags != 0 {
		e.Flags = message.Flags(d.number())
	}
	if has&eventReason != 0 {
		e.Reason = d.text()
	}
	if has&eventCopy != 0 {
		e.Copy = new(message.Copy)
		d.copy(e.Copy)
	}
	if has&eventRetry != 0 {
		e.RetryAt, e.Step = message.Instant(d.number()), int(d.number())
	}
	if has&eventAction != 0 {
		e.Action, e.Via, e.Target = message.ActionID(d.number()), message.Via(d.number()), d.text()
	}
	if has&eventSource != 0 {
		e.Source = d.text()
	}
	if has&eventRepeats != 0 {
		e.Repeats = int(d.number())
	}
}
