package ledger

import (
	"cmp"
	"encoding/binary"

	"github.com/tracker/tracker/internal/message"
)

const (
	envelopeAccepted parts = 1 << iota
	envelopeContinues
	envelopeParent
	envelopeVersion
	envelopeSender
	envelopeCheck
)

func (w *encoder) envelope(dst []byte, e *message.Envelope, recorded message.Version) []byte {
	has := when(e.Accepted, envelopeAccepted) | when(e.Continues, envelopeContinues) | when(!e.Parent.IsZero(), envelopeParent) |
		when(recorded != 0, envelopeVersion) | when(e.Sender != 0, envelopeSender) | when(e.BodyCheck != 0, envelopeCheck)
	dst = appendNumber(appendNumber(dst, has), e.At)
	dst = appendCopy(appendText(dst, e.VHost), &e.Copy)
	dst = appendText(appendText(appendText(dst, e.Type), e.MessageID), e.CorrelationID)
	if has&envelopeParent != 0 {
		dst = append(dst, e.Parent[:]...)
	}
	if has&envelopeSender != 0 {
		dst = appendNumber(dst, e.Sender)
	}
	if has&envelopeCheck != 0 {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(e.BodyCheck))
	}
	if w.version = recorded; has&envelopeVersion != 0 {
		dst = appendNumber(dst, recorded)
	}
	return dst
}

func (d *decoder) envelope(e *message.Envelope) {
	has := parts(d.number())
	e.Accepted, e.Continues = has&envelopeAccepted != 0, has&envelopeContinues != 0
	e.At, e.VHost = message.Instant(d.number()), d.text()
	d.copy(&e.Copy)
	e.Type, e.MessageID, e.CorrelationID = d.text(), d.text(), d.text()
	if e.Parent = (message.ID{}); has&envelopeParent != 0 {
		e.Parent = d.id()
	}
	if e.Sender = 0; has&envelopeSender != 0 {
		e.Sender = message.Node(d.number())
	}
	if e.BodyCheck = 0; has&envelopeCheck != 0 {
		e.BodyCheck = message.BodyCheck(d.uint32())
	}
	if d.version = 0; has&envelopeVersion != 0 {
		d.version = message.Version(d.number())
	}
}

func appendCopy(dst []byte, c *message.Copy) []byte {
	return appendRef(appendText(appendText(dst, c.Exchange), c.RoutingKey), c.Content)
}

const (
	refSum parts = 1 << iota
	refClass
	refDamaged
)

// appendRef marks a reference that has optional parts by a negative number where earlier formats had a size.
func appendRef(dst []byte, ref message.ContentRef) []byte {
	dst = appendNumber(dst, ref.Offset)
	has := when(ref.Sum != 0, refSum) | when(ref.Class != 0, refClass) | when(ref.Damaged, refDamaged)
	if has != 0 {
		dst = appendNumber(dst, -has)
	}
	dst = appendNumber(appendNumber(dst, ref.PropertiesSize), ref.BodySize)
	if has&refSum != 0 {
		dst = binary.LittleEndian.AppendUint32(dst, ref.Sum)
	}
	if has&refClass != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, ref.Class)
	}
	return dst
}

func (d *decoder) ref() message.ContentRef {
	var has parts
	offset, properties := d.number(), d.number()
	if properties < 0 {
		has, properties = parts(-properties), d.number()
	}
	body := d.number()
	if offset < 0 || offset > 2*apartFrom || properties < 0 || body < 0 || max(properties, body) >= maxUnpacked {
		d.fail()
		return message.ContentRef{}
	}
	ref := message.ContentRef{Offset: offset, PropertiesSize: int(properties), BodySize: int(body), Damaged: has&refDamaged != 0}
	if has&refSum != 0 {
		ref.Sum = d.uint32()
	}
	if has&refClass != 0 {
		ref.Class = d.uint64()
	}
	return ref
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
	eventMasked
	eventOrder
	eventVersion
	eventLetter
	eventRound
	eventInherited
	eventBody
)

// event writes the event's time as its distance from since.
func (w *encoder) event(dst []byte, e *message.Event, since message.Instant) []byte {
	has := when(e.Queue != "", eventQueue) | when(e.Attempt != 0, eventAttempt) | when(e.Actor != "", eventActor) |
		when(e.Flags != 0, eventFlags) | when(e.Reason != "", eventReason) | when(e.Copy != nil, eventCopy) |
		when(e.RetryAt != 0 || e.Step != 0, eventRetry) | when(e.Action != 0 || e.Via != 0 || e.Target != "", eventAction) |
		when(e.Source != "", eventSource) | when(e.Repeats != 0, eventRepeats) | when(e.HasError(), eventMasked) |
		when(e.Node != 0 || e.Counter != 0, eventOrder) | when(e.Version != w.version, eventVersion) | when(e.Letter != nil, eventLetter) |
		when(e.Round != 0 || e.Sender != 0, eventRound) | when(e.Letter != nil && e.Letter.Inherited != message.Retries{}, eventInherited) |
		when(e.Body != 0, eventBody)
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
	if has&eventLetter != 0 {
		dst = appendNumber(appendText(dst, e.Letter.RoutingKey), e.Letter.DiedAt)
		if has&eventInherited != 0 {
			dst = appendNumber(appendNumber(dst, e.Letter.Inherited.Attempts), e.Letter.Inherited.Rounds)
		}
	}
	if has&eventRepeats != 0 {
		dst = appendNumber(dst, e.Repeats)
	}
	if has&eventMasked != 0 {
		dst = appendText(binary.LittleEndian.AppendUint32(dst, w.fingerprint), e.Unmasked)
	}
	if has&eventOrder != 0 {
		dst = appendNumber(appendNumber(dst, e.Node), e.Counter-int64(e.At))
	}
	if has&eventRound != 0 {
		dst = appendNumber(appendNumber(dst, e.Round), e.Sender)
	}
	if has&eventBody != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(e.Body))
	}
	if has&eventVersion != 0 {
		dst, w.version = appendNumber(dst, e.Version-w.version), e.Version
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
	if has&eventLetter != 0 {
		e.Letter = &message.Letter{RoutingKey: d.text(), DiedAt: message.Instant(d.number())}
		if has&eventInherited != 0 {
			e.Letter.Inherited = message.Retries{Attempts: int(d.number()), Rounds: int(d.number())}
		}
	}
	if has&eventRepeats != 0 {
		e.Repeats = int(d.number())
	}
	var fingerprint uint32
	if has&eventMasked != 0 {
		fingerprint, e.Unmasked = d.uint32(), d.text()
	}
	if d.mask != nil && fingerprint != d.mask.fingerprint.Load() && e.HasError() {
		d.mask.apply(e)
		d.staleMasks = true
	}
	if has&eventOrder != 0 {
		e.Node, e.Counter = message.Node(d.number()), int64(e.At)+d.number()
	}
	if has&eventRound != 0 {
		e.Round, e.Sender = message.Round(d.number()), message.Node(d.number())
	}
	if has&eventBody != 0 {
		e.Body = message.BodySum(d.uint64())
	}
	if has&eventVersion != 0 {
		d.version += message.Version(d.number())
	}
	e.Version = d.versionOr(e.At)
}

// versionOr gives a record from before format 9, when selections were frozen by time, its time as its version.
func (d *decoder) versionOr(at message.Instant) message.Version {
	return cmp.Or(d.version, message.Version(at))
}
