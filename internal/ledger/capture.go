package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// The verbs of acts on a capture.
const (
	VerbStartCapture Verb = "start-capture"
	VerbStopCapture  Verb = "stop-capture"
)

// Capture is what is remembered about the capture of one queue.
type Capture struct {
	VHost, Queue string
	// First, Copy and Force are the options that it last ran with.
	First       int
	Copy, Force bool
	// Requested marks one that an admin started, and so runs without being configured.
	Requested bool
	// StoppedBy is the admin who stopped it, if one did.
	StoppedBy string
	// Taken counts the messages committed under these options.
	Taken int
	// Strikes counts the connections in a row that were given messages and committed none, and Fault is what ended the last.
	Strikes int
	Fault   string
	// Copied reports that the queue may hold originals of messages in the ledger.
	// Suspects counts how many of the next messages taken may be those.
	Copied   bool
	Suspects int
}

func (c *Capture) columns() []any {
	return []any{&c.VHost, &c.Queue, &c.First, &c.Copy, &c.Force, &c.Requested, &c.StoppedBy,
		&c.Taken, &c.Strikes, &c.Fault, &c.Copied, &c.Suspects}
}

func (tx *txn) saveCapture(c Capture) error {
	return tx.exec("INSERT OR REPLACE INTO captures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", c.columns()...)
}

// Captures lists every queue that has been captured.
func (l *Ledger) Captures(ctx context.Context) ([]Capture, error) {
	captures, err := readable(selectAll(ctx, l.reads, (*Capture).columns, `
		SELECT vhost, queue, first, copy, force, requested, stopped_by, taken, strikes, fault, copied, suspects FROM captures WHERE intact`))
	if err != nil {
		return nil, fmt.Errorf("read the captures: %w", err)
	}
	return captures, nil
}

// SaveCapture stores a capture, together with the audit record of any act that changed it.
func (l *Ledger) SaveCapture(ctx context.Context, c Capture, acts ...Action) error {
	return l.write(ctx, func(tx *txn) error {
		for _, act := range acts {
			if err := tx.audit(act); err != nil {
				return err
			}
		}
		return tx.saveCapture(c)
	})
}

// CaptureMark ties a captured message's fingerprint to the message that it was recorded as.
type CaptureMark struct {
	Fingerprint [markHalf]byte
	ID          message.ID
}

const markHalf = len(message.ID{})

// CommitCaptured commits dead letters, their marks under the instant at, and the capture's progress: all or none.
// If ctx ends, they may still be committed.
func (l *Ledger) CommitCaptured(ctx context.Context, c Capture, entries []Entry, at message.Instant, marks []CaptureMark) error {
	packed := make([]byte, 0, 2*markHalf*len(marks))
	for i := range marks {
		packed = append(append(packed, marks[i].Fingerprint[:]...), marks[i].ID[:]...)
	}
	return l.commitWith(ctx, entries, func(tx *txn) error {
		if err := tx.exec("INSERT INTO capture_marks VALUES (?, ?, ?, ?)", c.VHost, c.Queue, at, packed); err != nil {
			return err
		}
		return tx.saveCapture(c)
	})
}

// CaptureMarks returns a queue's marks, oldest first.
func (l *Ledger) CaptureMarks(ctx context.Context, vhost, queue string) ([]CaptureMark, error) {
	rows, err := readable(selectColumn[[]byte](ctx, l.reads, "SELECT marks FROM capture_marks WHERE vhost = ? AND queue = ? AND intact ORDER BY at", vhost, queue))
	if err != nil {
		return nil, fmt.Errorf("read the marks of captured messages: %w", err)
	}
	var marks []CaptureMark
	for _, row := range rows {
		if len(row)%(2*markHalf) != 0 {
			return nil, ErrDamaged
		}
		for mark := range slices.Chunk(row, 2*markHalf) {
			marks = append(marks, CaptureMark{[markHalf]byte(mark), message.ID(mark[markHalf:])})
		}
	}
	return marks, nil
}

// ForgetCaptureMarks removes a queue's marks from one instant to another, inclusive.
func (l *Ledger) ForgetCaptureMarks(ctx context.Context, vhost, queue string, from, to message.Instant) error {
	return l.write(ctx, func(tx *txn) error {
		return tx.exec("DELETE FROM capture_marks WHERE vhost = ? AND queue = ? AND at BETWEEN ? AND ?", vhost, queue, from, to)
	})
}
