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
	value, err := m.read(ctx, l.reads)
	if err != nil {
		return nil, value, err
	}
	return m, value, nil
}

func (m *Snapshot[T]) read(ctx context.Context, q querier) (value T, err error) {
	rows, err := readable(selectColumn[[]byte](ctx, q, "SELECT data FROM snapshots WHERE name = ? AND intact", m.name))
	if len(rows) > 0 {
		if m.saved, _ = m.ledger.zstd.unseal(nil, 0, rows[0]); m.saved != nil { // A damaged one starts afresh.
			err = json.Unmarshal(m.saved, &value)
		}
	}
	if err != nil {
		return value, fmt.Errorf("read the saved %s: %w", m.name, err)
	}
	return value, nil
}

// Save commits a value, unless it is the one saved last.
func (m *Snapshot[T]) Save(ctx context.Context, value T) error {
	data, err := json.Marshal(value)
	if err != nil || bytes.Equal(data, m.saved) {
		return err
	}
	packed := m.ledger.zstd.seal(nil, codecZstd, 0, data)
	if err := m.ledger.write(ctx, func(tx *txn) error { return tx.saveSnapshot(m.name, packed) }); err != nil {
		return fmt.Errorf("save the %s: %w", m.name, err)
	}
	m.saved = data
	return nil
}

func (tx *txn) saveSnapshot(name string, packed []byte) error {
	return tx.exec("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", name, packed)
}

// ChangeSnapshot is for a value that any node may change. It commits the change together with the audit records of its acts.
func ChangeSnapshot[T any](ctx context.Context, l *Ledger, name string, change func(T) (T, error), acts ...Action) (value T, err error) {
	err = l.write(ctx, func(tx *txn) (err error) {
		if value, err = (&Snapshot[T]{ledger: l, name: name}).read(context.WithoutCancel(ctx), tx); err != nil {
			return err
		}
		if value, err = change(value); err != nil {
			return err
		}
		data, err := json.Marshal(value)
		for i := 0; i < len(acts) && err == nil; i++ {
			err = tx.audit(acts[i])
		}
		if err != nil {
			return err
		}
		return tx.saveSnapshot(name, l.zstd.seal(nil, codecZstd, 0, data))
	})
	return value, err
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
