package ledger

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/message"
)

const (
	// VerbNote sets or clears a group's note.
	VerbNote Verb = "note"
	// MaxNote is the most characters that a group's note should have.
	MaxNote = 500
)

// GroupNote is what someone left for the next shift about the dead legs of one queue and cause.
// It outlives them, and so is there if the fault comes back.
type GroupNote struct {
	Text, Actor string
	At          message.Instant
}

// SetGroupNote replaces a group's note, or removes it if text is empty, and commits the audit record with it.
// If there is a check, it may refuse the note that is there at the commit, which is nil if there is none.
func (l *Ledger) SetGroupNote(ctx context.Context, group Route, text, actor, source string, check func(*GroupNote) error) error {
	err := l.write(ctx, func(tx *txn) error {
		present, err := readGroupNote(context.WithoutCancel(ctx), tx, group)
		if err == nil && check != nil {
			err = check(present)
		}
		if err != nil {
			return err
		}
		act := Action{
			Verb: VerbNote, Actor: actor, Source: source, Reason: text,
			Detail: fmt.Sprintf("vhost %q, queue %q, cause %q", group.VHost, group.Queue, group.Cause),
		}
		if err := tx.addAction(&act); err != nil {
			return err
		}
		if text == "" {
			return tx.exec("DELETE FROM group_notes WHERE vhost = ? AND queue = ? AND cause = ?", group.VHost, group.Queue, group.Cause)
		}
		return tx.exec("INSERT OR REPLACE INTO group_notes VALUES (?, ?, ?, ?, ?, ?)", group.VHost, group.Queue, group.Cause, text, actor, act.At)
	})
	if err != nil {
		return fmt.Errorf("save a group's note: %w", err)
	}
	return nil
}

// GroupNote returns a group's note, or nil.
func (l *Ledger) GroupNote(ctx context.Context, group Route) (*GroupNote, error) {
	return readGroupNote(ctx, l.reads, group)
}

func readGroupNote(ctx context.Context, q querier, group Route) (*GroupNote, error) {
	notes, err := selectAll(ctx, q, func(n *GroupNote) []any { return []any{&n.Text, &n.Actor, &n.At} },
		"SELECT text, actor, at FROM group_notes WHERE intact AND vhost = ? AND queue = ? AND cause = ?", group.VHost, group.Queue, group.Cause)
	if err != nil {
		return nil, fmt.Errorf("read a group's note: %w", err)
	}
	if len(notes) == 0 {
		return nil, nil
	}
	return &notes[0], nil
}
