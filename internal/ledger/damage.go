package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

// ErrDamaged marks stored bytes that fail their checksum, or that SQLite cannot read.
var ErrDamaged = errors.New("the ledger is damaged")

// VerbAcceptDamage says that a person knows of the damage found so far.
const VerbAcceptDamage Verb = "accept-damage"

const (
	salvageAdvice = "stop Tracker and run `tracker verify --salvage`, or restore a backup"
	// maxListedDamage bounds a list of damage. Its totals are exact.
	maxListedDamage = 1000
)

// The parts that can be damaged, beside the rows of any table.
const (
	partPage    = "page"
	partContent = "content"
	partIndex   = "index"
	partJournal = "journal"
	partFile    = "file"
)

// Damage is one thing that has been found damaged.
type Damage struct {
	// Part and Place identify it.
	Part  string
	Place int64
	// At is when it was set aside, or zero if it has not been.
	At message.Instant
	// Messages counts those that are known to have been lost, or to have lost their content.
	Messages int
	// Detail says what is damaged, and names its messages as far as they are known.
	Detail string
}

// DamageReport is the damage that nobody has accepted.
type DamageReport struct {
	// Places counts it, and Messages its messages. Listed holds the first thousand.
	Places, Messages int
	Listed           []Damage
}

func (r *DamageReport) add(d Damage) {
	if r.Places, r.Messages = r.Places+1, r.Messages+d.Messages; len(r.Listed) < maxListedDamage {
		r.Listed = append(r.Listed, d)
	}
}

// String sums the report up in a sentence.
func (r *DamageReport) String() string {
	text := fmt.Sprintf("%v in %s", ErrDamaged, counted(r.Places, "place"))
	if r.Messages > 0 {
		text += ", and " + counted(r.Messages, "message") + " cannot be read whole"
	}
	return text
}

// asError is nil if there is no damage.
func (r *DamageReport) asError() error {
	if r.Places == 0 {
		return nil
	}
	return fmt.Errorf("%w in %s: %s", ErrDamaged, counted(r.Places, "place"), r.Listed[0].Detail)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func damagedRow(table string, key int64) Damage {
	return Damage{Part: table, Place: key, Detail: fmt.Sprintf("row %d of the table %s fails its checksum", key, table)}
}

func damagedFile(cause error) Damage { return Damage{Part: partFile, Detail: cause.Error()} }

// explained marks the errors by which SQLite says that the file's structure is damaged, and those of a database that has failed.
func explained(err error) error {
	if errors.As(err, new(*postgres.Error)) && !errors.Is(err, ErrWrite) {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && !errors.Is(err, ErrDamaged) && failure.Code()&0xff == sqlite3.SQLITE_CORRUPT {
		return fmt.Errorf("%w (%w); %s", ErrDamaged, err, salvageAdvice)
	}
	return err
}

// recordDamage keeps the bytes that are set aside, if there are any. Those are new damage, even where some has been accepted.
func (tx *txn) recordDamage(d Damage, setAside []byte) error {
	added, err := selectColumn[bool](context.Background(), tx, `
		INSERT INTO damage VALUES (?, ?, ?, ?, ?, false, coalesce(?, x''))
		ON CONFLICT (part, place) DO UPDATE SET at = excluded.at, detail = excluded.detail, data = excluded.data, accepted = false,
			messages = excluded.messages + CASE WHEN damage.accepted THEN 0 ELSE damage.messages END WHERE length(excluded.data) > 0 OR damage.part IN (?, ?)
		RETURNING true`, d.Part, d.Place, tx.ledger.Now(), d.Messages, d.Detail, setAside, partIndex, partFacets)
	if len(added) > 0 {
		tx.ledger.log.Error(ErrDamaged.Error(), "detail", d.Detail)
	}
	return err
}

// noteDamage keeps in memory what could not be recorded.
func (l *Ledger) noteDamage(d Damage) {
	u := &l.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.unrecorded) < maxListedDamage && !slices.ContainsFunc(u.unrecorded, d.isAt) {
		d.At = l.Now()
		u.unrecorded = append(u.unrecorded, d)
		l.log.Error(ErrDamaged.Error(), "detail", d.Detail)
		l.changed.wake()
	}
}

// forgetFailedWork drops the note of work that SQLite refused. Work that still fails is noted again.
func (l *Ledger) forgetFailedWork() {
	u := &l.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unrecorded = slices.DeleteFunc(u.unrecorded, (&Damage{Part: partFile}).isAt)
}

func (d *Damage) isAt(other Damage) bool { return d.Part == other.Part && d.Place == other.Place }

func recordedDamage(ctx context.Context, q querier, accepted bool, visit func(Damage)) error {
	return eachRow(ctx, q, func(d *Damage) []any { return []any{&d.Part, &d.Place, &d.At, &d.Messages, &d.Detail} }, func(d *Damage) bool {
		visit(*d)
		return true
	}, "SELECT part, place, at, messages, detail FROM damage WHERE accepted = ? AND intact ORDER BY messages DESC, at", accepted)
}

// Damage reports what has been found damaged, and has not been accepted. Lists and counts leave out the messages that were lost.
func (l *Ledger) Damage(ctx context.Context) (report DamageReport, err error) {
	if err = recordedDamage(ctx, l.reads, false, report.add); errors.Is(err, ErrDamaged) {
		l.noteDamage(damagedFile(err))
	} else if err != nil {
		return report, fmt.Errorf("read the list of damage: %w", err)
	}
	if err := l.Failure(); errors.Is(err, ErrDamaged) {
		l.noteDamage(damagedFile(err))
	}
	l.upkeep.mu.Lock()
	defer l.upkeep.mu.Unlock()
	for _, d := range l.upkeep.unrecorded {
		if !slices.ContainsFunc(report.Listed, d.isAt) {
			report.add(d)
		}
	}
	return report, nil
}

func (l *Ledger) wasDamaged(ctx context.Context, number pageNumber) bool {
	lost, _ := selectValue[bool](ctx, l.reads, "SELECT messages > 0 FROM damage WHERE part = ? AND place = ?", partPage, number) // It only improves an error.
	return lost
}

// AcceptDamage marks the damage that has been set aside in a data folder or database as known, drops the bytes that were kept of it,
// and audits that. It works beside a server or without one, and returns how many places it marked.
func AcceptDamage(ctx context.Context, dir string, by Action) (places int64, err error) {
	access, err := OpenAccess(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer access.Close()
	err = access.change(ctx, func(tx accessTx) error {
		lost, err := selectColumn[int](ctx, tx, "UPDATE damage SET accepted = true, data = x'' WHERE NOT accepted RETURNING messages")
		if places = int64(len(lost)); err != nil || places == 0 {
			return err
		}
		var report DamageReport
		for _, messages := range lost {
			report.add(Damage{Messages: messages})
		}
		return tx.exec(ctx, "INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, ?, ?)",
			message.InstantOf(time.Now()), VerbAcceptDamage, by.Actor, by.Source, by.Reason, report.String())
	})
	return places, err
}
