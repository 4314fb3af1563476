package consumer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// partHeader gives a message's place in its batch, from 1.
const partHeader = "x-tracker-part"

func (t *task) isBatch() bool {
	format, _ := t.Properties.Headers.Get(wire.BatchFormatHeader).Text()
	return format == wire.BatchFormat
}

// dispatchBatch handles each part as a message of its own, with the batch as its parent. A part
// that fails is held and replayed alone, so the batch is acked once every part is handled or held.
// Rejecting it would hand the parts that succeeded to whoever reads the dead-letter queue.
// The caller has taken a slot.
func (s *session) dispatchBatch(batch *task) {
	opened := payload.Unpack(&batch.Properties, batch.Body)
	bodies := opened.Parts
	if batch.decompressed = opened.Compression != ""; !opened.Batch {
		batch.invalid = &failure{reason: opened.Problem, permanent: true}
		s.spawn(func() { s.process(batch) })
		return
	}
	s.recordDelivery(batch)
	shared := s.Idempotent && s.sharesOneKey(batch, bodies)
	s.freeSlot()

	var parts sync.WaitGroup
	outcomes := make([]outcome, len(bodies))
	for i := 0; i < len(bodies) && s.takeSlot(); i++ {
		parts.Add(1)
		s.spawn(func() {
			defer parts.Done()
			part := s.newPart(batch, i, bodies[i])
			if s.Idempotent && !shared {
				if key, failed := s.key(part); failed == nil {
					part.mark = s.markFor(part, key, false)
				}
			}
			outcomes[i] = s.process(part)
		})
	}
	s.spawn(func() {
		parts.Wait()
		s.finishBatch(batch, outcomes)
	})
}

// sharesOneKey detects a key taken from the properties, which all parts have in
// common. Left alone, it would make every part a duplicate of the first.
func (s *session) sharesOneKey(batch *task, bodies [][]byte) bool {
	first, _ := s.key(s.newPart(batch, 0, bodies[0]))
	for i := 1; i < len(bodies); i++ {
		if key, failed := s.key(s.newPart(batch, i, bodies[i])); failed == nil && key != first {
			return false
		}
	}
	return len(bodies) > 1
}

func (s *session) newPart(batch *task, index int, body []byte) *task {
	part := &task{Delivery: batch.Delivery, envelope: batch.envelope}
	place := strconv.Itoa(index + 1)
	part.ID = ledger.ChildID(batch.ID, []byte(place), body)
	part.Body, part.envelope.Parent = body, batch.ID
	part.Properties.Headers = batch.Properties.Headers.Without(wire.BatchFormatHeader, wire.BatchSizeHeader).
		With(partHeader, wire.String(place)).With(message.IDHeader, wire.String(part.ID.String()))
	if batch.decompressed {
		// Spring writes the body's own encoding after the compression's name, as in "gzip:UTF-8" or "gzip, UTF-8".
		_, encoding, _ := strings.Cut(strings.Replace(batch.Properties.ContentEncoding, ",", ":", 1), ":")
		part.Properties.ContentEncoding = strings.TrimSpace(encoding)
		part.Properties.Headers = part.Properties.Headers.Without("springAutoDecompress")
	}
	var err error
	if part.rawProperties, err = part.Properties.Append(nil); err != nil {
		part.invalid = &failure{reason: err.Error(), permanent: true}
	}
	return part
}

func (s *session) finishBatch(batch *task, outcomes []outcome) {
	if slices.Contains(outcomes, abandoned) {
		s.recordRequeue(batch, "the batch was not finished: "+cmp.Or(s.ended(), errStopped).Error())
		return
	}
	var remark string
	total := len(outcomes)
	if failed := len(slices.DeleteFunc(outcomes, func(o outcome) bool { return o != dead })); failed > 0 {
		remark = fmt.Sprintf("%d of the batch's %d messages died, and each is listed on its own", failed, total)
	}
	s.finish(batch, message.Consumed, remark)
}
