package ledger

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// Verb says what an operator did. Verbs are stored in ledgers.
type Verb string

// The verbs of jobs, and of acts on a job.
const (
	VerbReplay  Verb = "replay"
	VerbKill    Verb = "kill"
	VerbRestore Verb = "restore"
	VerbPause   Verb = "pause"
	VerbResume  Verb = "resume"
	VerbCancel  Verb = "cancel"
)

// The verbs of acts on the ledger itself.
const (
	VerbErase  Verb = "erase"
	VerbBackup Verb = "backup"
)

// Action is the audit record of an operator's act. It is never removed, and changes only where an erasure blanks what it quotes.
type Action struct {
	// ID and At are set by the ledger.
	ID   message.ActionID
	At   message.Instant
	Verb Verb
	// Actor is who did it, Source from where, and Reason why, in their words.
	Actor, Source, Reason string
	// Detail says what it was done to.
	Detail string
	// ApprovedBy is who let a job run that had to wait. The ledger adds it as it reads the record.
	ApprovedBy string
}

const actionColumns = "action, at, verb, actor, source, reason, detail, coalesce((SELECT approver FROM approvals WHERE job = action), '')"

func (a *Action) columns() []any {
	return []any{&a.ID, &a.At, &a.Verb, &a.Actor, &a.Source, &a.Reason, &a.Detail, &a.ApprovedBy}
}

// insertAction takes an action's values. It is for what works without the writer.
const insertAction = "INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, ?, ?)"

func (a *Action) values() []any { return []any{a.At, a.Verb, a.Actor, a.Source, a.Reason, a.Detail} }

// Audit records an act that changes nothing else in the ledger.
func (l *Ledger) Audit(ctx context.Context, action Action) error {
	return l.write(ctx, func(tx *txn) error { return tx.audit(action) })
}

func (tx *txn) audit(action Action) error { return tx.addAction(&action) }

func (tx *txn) addAction(a *Action) (err error) {
	a.At = tx.ledger.Now()
	a.ID, err = selectValue[message.ActionID](context.Background(), tx,
		"INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, ?, ?) RETURNING action",
		a.At, a.Verb, a.Actor, a.Source, a.Reason, a.Detail)
	return err
}

// ActionFilter selects the actions that meet every field that is set.
type ActionFilter struct {
	ID           message.ActionID
	Verb         Verb
	Actor        string
	Since, Until message.Instant
	// Before continues a listing from the action after which it stopped.
	Before message.ActionID
}

func (f ActionFilter) where(ctx context.Context, q querier) (_ string, _ []any, err error) {
	first, last := f.ID, f.ID
	if f.ID == 0 {
		last = math.MaxInt64
	}
	if f.Before != 0 {
		last = min(last, f.Before-1)
	}
	// A name fits in either case, which neither database knows for every script.
	var actors []string
	anyActor := "true OR "
	if f.Actor != "" {
		actors, err = selectColumn[string](ctx, q, "SELECT DISTINCT actor FROM actions")
		actors, anyActor = slices.DeleteFunc(actors, func(actor string) bool { return !strings.EqualFold(actor, f.Actor) }), ""
	}
	return " WHERE action BETWEEN ?1 AND ?2 AND ?3 IN ('', verb) AND (" + anyActor + "actor IN (SELECT value FROM json_each(?4))) AND at >= ?5 AND (?6 = 0 OR at <= ?6)",
		[]any{first, last, f.Verb, texts(actors), f.Since, f.Until}, err
}

// Actions returns up to limit actions, newest first.
func (l *Ledger) Actions(ctx context.Context, f ActionFilter, limit int) ([]Action, error) {
	where, args, err := f.where(ctx, l.reads)
	if err != nil {
		return nil, fmt.Errorf("read the audit records: %w", err)
	}
	actions, err := selectAll(ctx, l.reads, (*Action).columns,
		"SELECT "+actionColumns+" FROM actions"+where+" AND intact ORDER BY action DESC LIMIT ?7", append(args, limit)...)
	if err != nil {
		return nil, fmt.Errorf("read the audit records: %w", err)
	}
	return actions, nil
}

// AuditedLeg is the audit record of one leg that a job acted on. It outlives the message.
type AuditedLeg struct {
	At                      message.Instant
	ID                      message.ID
	MessageID, VHost, Queue string
}

func (t *AuditedLeg) append(dst []byte) []byte {
	return appendText(appendText(appendText(append(appendNumber(dst, t.At), t.ID[:]...), t.MessageID), t.VHost), t.Queue)
}

func (d *decoder) auditedLeg() AuditedLeg {
	return AuditedLeg{message.Instant(d.number()), d.id(), d.text(), d.text(), d.text()}
}

// AuditedLegs yields the legs that a job acted on, in order.
func (l *Ledger) AuditedLegs(ctx context.Context, action message.ActionID) iter.Seq2[AuditedLeg, error] {
	return fallible(func(yield func(AuditedLeg) bool) error {
		rows, err := selectColumn[int64](ctx, l.reads, "SELECT n FROM audited_legs WHERE action = ? AND intact ORDER BY n", action)
		if err != nil {
			return err
		}
		for _, row := range rows {
			packed, err := selectValue[[]byte](ctx, l.reads, "SELECT data FROM audited_legs WHERE n = ?", row)
			if err != nil {
				return err
			}
			encoded, err := l.zstd.unseal(nil, 0, packed)
			if err != nil {
				continue // It was damaged before it had a row checksum. Verify names it.
			}
			for d := (decoder{rest: string(encoded)}); d.more(); {
				if leg := d.auditedLeg(); d.err != nil || !yield(leg) {
					return d.err
				}
			}
		}
		return nil
	})
}
