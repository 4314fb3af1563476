package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// The verbs of acts on alerts.
const (
	VerbTestWebhook Verb = "test-webhook"
	VerbSilence     Verb = "silence"
	VerbUnsilence   Verb = "unsilence"
)

// lastSaveLimit is how long a stop waits to save a snapshot.
const lastSaveLimit = 5 * time.Second

// Snapshot is a small value that outlives a restart. One goroutine uses it at a time.
type Snapshot[T any] struct {
	ledger *Ledger
	name   string
	saved  []byte
}

// OpenSnapshot returns the snapshot of a name, and its value, which is zero if it has never been saved.
func OpenSnapshot[T any](ctx context.Context, l *Ledger, name string) (*Snapshot[T], T, error) {
	m := &Snapshot[T]{ledger: l, name: name}
	var value T
	rows, err := readable(selectColumn[[]byte](ctx, l.reads, "SELECT data FROM snapshots WHERE name = ? AND intact", name))
	if len(rows) > 0 {
		if m.saved, _ = l.zstd.unseal(nil, 0, rows[0]); m.saved != nil { // A damaged one starts afresh.
			err = json.Unmarshal(m.saved, &value)
		}
	}
	if err != nil {
		return nil, value, fmt.Errorf("read the saved %s: %w", name, err)
	}
	return m, value, nil
}

// Save commits a value, unless it is the one saved last, together with the audit records of the acts that changed it.
func (m *Snapshot[T]) Save(ctx context.Context, value T, acts ...Action) error {
	data, err := json.Marshal(value)
	if err != nil || bytes.Equal(data, m.saved) {
		return err
	}
	packed := m.ledger.zstd.seal(nil, codecZstd, 0, data)
	err = m.ledger.write(ctx, func(tx *txn) error {
		for _, act := range acts {
			if err := tx.audit(act); err != nil {
				return err
			}
		}
		return tx.exec("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", m.name, packed)
	})
	if err != nil {
		return fmt.Errorf("save the %s: %w", m.name, err)
	}
	m.saved = data
	return nil
}

// Keep saves the current value at intervals, and once more when ctx ends. A ledger that cannot write reports that itself.
func (m *Snapshot[T]) Keep(ctx context.Context, every time.Duration, current func() T) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveLimit)
		if err := m.Save(limited, current()); err != nil {
			m.ledger.log.Debug("a snapshot was not saved", "error", err)
		}
		cancel()
	}
}
