package capture

import (
	"context"

	"github.com/tracker/tracker/internal/message"
)

// pollState is what a drain remembers from one poll to the next.
type pollState struct {
	// acked holds the marks that had been acked at the last two polls. A broker takes a moment to
	// make an ack durable, and only then can the message not come back.
	acked [2]ackedMarks
	// from is where the marks start that this connection may forget.
	from      message.Instant
	forgotten ackedMarks
	// starved counts the polls that found messages waiting, before any had been delivered.
	starved int
}

type ackedMarks struct{ from, to message.Instant }

// poll updates the depth, notices a ledger that has failed, and forgets the marks that are no longer needed.
func (d *drain) poll(ctx context.Context) error {
	l, w := d.service.ledger, &d.pollState
	if err := l.Failure(); err != nil {
		return err
	}
	if err := d.channel.Barrier(ctx); err != nil {
		return err
	}
	state, err := queueCounts(ctx, d.connection, d.queue)
	if err != nil {
		return err
	}
	d.update(func() { d.status.Depth = state.Messages })
	if state.Messages == 0 && state.Consumers == 1 && d.received.Load() == d.acked.tag && !d.service.inherits(d.spec.Target) {
		w.from = 0 // Whatever earlier connections left unacked has come back by now.
	}
	if w.starved++; state.Messages == 0 || d.received.Load() > 0 {
		w.starved = 0
	}
	if w.starved < 2 {
		d.report(Capturing, "")
	} else {
		d.report(Capturing, "Messages are waiting, but the broker delivers none. It may be a stream, which cannot be emptied, or have a single active consumer.")
	}

	safe := w.acked[0]
	w.acked = [2]ackedMarks{w.acked[1], {w.from, d.acked.at}}
	if safe == w.forgotten {
		return nil
	}
	w.forgotten = safe
	return l.ForgetCaptureMarks(ctx, d.spec.VHost, d.spec.Queue, safe.from, safe.to)
}
