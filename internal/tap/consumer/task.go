package consumer

import (
	"bytes"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// task is one message on its way through the handler.
type task struct {
	// Delivery holds the body as it arrived, which no handler sees.
	Delivery
	rawProperties []byte
	envelope      message.Envelope
	// carried is the id in its header, if that turned out to be another message's.
	carried message.ID
	// skipped reports that it was a duplicate, and so says nothing of a copy that died.
	skipped bool
	// stored reports that the ledger has been given the content.
	stored bool
	// invalid is why the message cannot be given to a handler.
	invalid *failure
	// tag is the broker's. A part of a batch has none, and is answered with its batch.
	tag uint64
	// mark is what the message is remembered by, once known.
	mark ledger.Mark
	// onWorker reports that a worker is running it, and has not been replaced.
	onWorker bool
	// decompressed marks a batch whose parts are plain although it is not.
	decompressed bool
}

func (s *session) newTask(d link.Delivery) *task {
	properties, err := wire.ParseProperties(d.Properties)
	t := &task{
		Delivery: Delivery{
			Exchange: d.Exchange, RoutingKey: d.RoutingKey, Properties: properties, Body: d.Body,
			Attempt: 1, Redelivered: d.Redelivered,
		},
		rawProperties: d.Properties, tag: d.Tag,
	}
	if err != nil {
		t.invalid = &failure{reason: err.Error(), permanent: true}
	}
	t.envelope = message.Envelope{
		At: s.ledger.Now(), VHost: s.dialer.VHost(), Copy: message.Copy{Exchange: d.Exchange, RoutingKey: d.RoutingKey},
		MessageID: properties.MessageID, CorrelationID: properties.CorrelationID, Type: properties.Type,
	}
	label, _ := wire.HeaderText(d.Properties, message.IDHeader)
	if t.ID, err = message.ParseID(label); err == nil {
		t.stored = s.ledger.Owns(t.ID)
	} else {
		s.untaggedIDs.identify(t, s.ledger)
	}
	return t
}

// forHandler copies the body, so that nothing a handler does can change a retry or what is stored.
func (t *task) forHandler() Delivery {
	d := t.Delivery
	d.Body = bytes.Clone(t.Body)
	return d
}

func (t *task) content() *message.Content {
	return &message.Content{Properties: t.rawProperties, Body: t.Body}
}

// entry always has the envelope, because the ledger may be seeing the message for the first time.
func (s *session) entry(t *task, kind message.Kind, reason string) ledger.Entry {
	return ledger.Entry{
		ID: t.ID, Envelope: &t.envelope,
		Event: message.Event{Kind: kind, At: s.ledger.Now(), Queue: s.Queue, Actor: s.Name, Reason: reason},
	}
}

func (s *session) recordDelivery(t *task) {
	entry := s.entry(t, message.Delivered, "")
	if t.Redelivered || t.Attempt > 1 {
		entry.Event.Kind = message.Redelivered
	}
	if t.Attempt == 1 {
		s.Checkup.Delivered(&checkup.Delivery{Use: s.use(), ID: t.ID, At: entry.Event.At, Prefetch: max(s.Prefetch, s.MaxPrefetch)})
	}
	if !t.stored {
		entry.Content, t.stored = t.content(), true
	}
	s.ledger.Record(entry)
}

func (s *session) use() checkup.Use {
	return checkup.Use{VHost: s.dialer.VHost(), Name: s.Queue, Client: s.Name}
}

func (s *session) recordRequeue(t *task, reason string) {
	s.ledger.Record(s.entry(t, message.Requeued, reason))
}

// finish acks a message that needs nothing more.
func (s *session) finish(t *task, kind message.Kind, remark string) outcome {
	entry := s.entry(t, kind, remark)
	if err := s.answer(t, s.answers.ack); err != nil {
		s.recordRequeue(t, "it was handled, but could not be acked: "+err.Error())
		return abandoned
	}
	s.ledger.Record(entry)
	// The parts of a batch share its message_id.
	if kind == message.Consumed && t.tag != 0 {
		s.Checkup.Consumed(s.use(), t.ID, s.Checkup.DuplicateKey(t.ID, t.Properties.MessageID, message.SumOf(t.Body)), entry.Event.At)
	}
	return handled
}

// giveUp commits a message to the ledger as dead, and only then lets the broker drop or dead-letter it.
func (s *session) giveUp(t *task, reason string) outcome {
	err := s.ended()
	if err == nil {
		err = s.retryLedger(s.live, "store a dead message", func() error {
			entry := s.entry(t, message.Rejected, reason)
			entry.Event.Flags = message.Final | message.Custody
			entry.Event.Copy, entry.Content = &message.Copy{Exchange: t.Exchange, RoutingKey: t.RoutingKey}, t.content()
			return s.ledger.Commit(s.live, entry)
		})
	}
	if err != nil {
		s.recordRequeue(t, reason)
		return abandoned
	}
	// If this fails the message is delivered again, and that attempt decides its state.
	_ = s.answer(t, s.answers.reject)
	return dead
}

func (s *session) answer(t *task, send func(tag uint64) error) error {
	if t.tag == 0 {
		return s.ended()
	}
	err := send(t.tag)
	if err == nil {
		s.untaggedIDs.forget(t)
	}
	return err
}
