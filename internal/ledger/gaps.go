package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// gapMargin joins gaps that nearly touch, and covers ids issued just before one.
	gapMargin = time.Second
	// maxKnownGaps is how many of the latest gaps Owns takes into account.
	maxKnownGaps = 64
	maxNotices   = 1000
)

// GapCrash is the Reason of the gap that a crash leaves if the ledger has lost no commit.
const GapCrash = "Tracker stopped without shutting down"

const (
	gapRestore = "the ledger was restored from a backup"
	gapSilence = "Tracker died, froze or lost the database"
)

// Gap is a time in which observed traffic may be missing from the ledger.
type Gap struct {
	From, To message.Instant
	Reason   string
	// Dropped counts the entries known to be missing.
	Dropped int

	number int64
}

// IsCrash reports whether a crash left the gap, or a node that may have crashed, and cost no commit.
func (g Gap) IsCrash() bool { return g.HadNoTraffic() || strings.HasPrefix(g.Reason, gapSilence) }

// HadNoTraffic reports whether Tracker is known to have been down. A node that the others have lost may have run on.
func (g Gap) HadNoTraffic() bool { return g.Reason == GapCrash }

// onNode adds a node's name, if it has one, to the reason of a gap in its own record.
func onNode(reason, name string) string {
	if name == "" {
		return reason
	}
	return reason + ", on the node " + name
}

// here is onNode for this node. In a folder there is no other to tell it from.
func (l *Ledger) here(reason string) string {
	if l.shared == nil {
		return reason
	}
	return onNode(reason, l.shared.member().Name)
}

const selectGaps = "SELECT gap, from_at, to_at, reason, dropped FROM gaps WHERE intact"

func (g *Gap) columns() []any { return []any{&g.number, &g.From, &g.To, &g.Reason, &g.Dropped} }

// Notice is something that happened to a connection or channel, such as the broker closing it.
type Notice struct {
	At                 message.Instant
	VHost, Actor, Text string
}

// gapLog keeps gaps and notices in memory until they can be written: a gap arises when nothing can.
type gapLog struct {
	notesMu sync.RWMutex
	gaps    []Gap
	// sharedGaps has the latest of every node, as they were last read.
	sharedGaps []Gap
	notices    []Notice
	// version counts changes to gaps, and savedVersion is the one on disk.
	version, savedVersion int
}

// savedNotes says what a transaction holds.
type savedNotes struct{ version, notices int }

// NoteGap records that traffic between two instants may be missing.
func (l *Ledger) NoteGap(from, to message.Instant, reason string) {
	l.noteGap(Gap{From: from, To: to, Reason: l.here(reason)})
}

func (l *Ledger) noteGap(gap Gap) {
	l.notesMu.Lock()
	defer l.notesMu.Unlock()
	defer notify(l.arrived)
	l.version++
	for i := range slices.Backward(l.gaps) {
		if known := &l.gaps[i]; known.Reason == gap.Reason && gap.From <= known.To.Add(gapMargin) && gap.To >= known.From {
			known.From, known.To, known.Dropped = min(known.From, gap.From), max(known.To, gap.To), known.Dropped+gap.Dropped
			return
		}
	}
	if gap.number = 1; l.shared != nil {
		gap.number = l.clock.last.Load() // No other node will take this microsecond.
	}
	if len(l.gaps) > 0 {
		gap.number = max(gap.number, l.gaps[len(l.gaps)-1].number+1)
	}
	l.gaps = append(l.gaps, gap)
	l.log.Warn("there is a gap in the record", "from", gap.From.Time(), "reason", gap.Reason)
}

// Note records a notice. The latest thousand are kept.
func (l *Ledger) Note(notice Notice) {
	notice.Text = l.mask.Text(notice.Text)
	l.notesMu.Lock()
	defer l.notesMu.Unlock()
	if len(l.notices) < maxNotices {
		l.notices = append(l.notices, notice)
	}
	notify(l.arrived)
}

func (g *gapLog) nearGap(at message.Instant) bool {
	g.notesMu.RLock()
	defer g.notesMu.RUnlock()
	isNear := func(gap Gap) bool { return at >= gap.From.Add(-gapMargin) && at <= gap.To }
	return slices.ContainsFunc(g.gaps, isNear) || slices.ContainsFunc(g.sharedGaps, isNear)
}

func (g *gapLog) hasUnsavedNotes() bool {
	g.notesMu.RLock()
	defer g.notesMu.RUnlock()
	return g.version != g.savedVersion || len(g.notices) > 0
}

func latestGaps(ctx context.Context, q querier) ([]Gap, error) {
	return readable(selectAll(ctx, q, (*Gap).columns, selectGaps+" ORDER BY gap DESC LIMIT ?", maxKnownGaps))
}

func (g *gapLog) loadGaps(tx *txn) (err error) {
	g.gaps, err = latestGaps(context.Background(), tx)
	slices.Reverse(g.gaps)
	return err
}

func (g *gapLog) loadOthersGaps(ctx context.Context, q querier) error {
	gaps, err := latestGaps(ctx, q)
	if err == nil {
		g.notesMu.Lock()
		defer g.notesMu.Unlock()
		g.sharedGaps = gaps
	}
	return err
}

func (g *gapLog) saveNotes(tx *txn) (savedNotes, error) {
	g.notesMu.RLock()
	saved, notices := savedNotes{g.version, len(g.notices)}, slices.Clone(g.notices)
	var gaps []Gap
	if g.version != g.savedVersion {
		gaps = slices.Clone(g.gaps)
	}
	g.notesMu.RUnlock()

	for _, gap := range gaps {
		if err := tx.exec("INSERT OR REPLACE INTO gaps VALUES (?, ?, ?, ?, ?)", gap.number, gap.From, gap.To, gap.Reason, gap.Dropped); err != nil {
			return saved, err
		}
	}
	for _, n := range notices {
		if err := tx.exec("INSERT INTO notices (at, vhost, actor, text) VALUES (?, ?, ?, ?)", n.At, n.VHost, n.Actor, n.Text); err != nil {
			return saved, err
		}
	}
	if len(notices) == 0 {
		return saved, nil
	}
	return saved, tx.exec("DELETE FROM notices WHERE notice <= (SELECT max(notice) FROM notices) - ?", maxNotices)
}

// forgetNotes lets go of what a committed transaction saved.
func (g *gapLog) forgetNotes(saved savedNotes) {
	g.notesMu.Lock()
	defer g.notesMu.Unlock()
	g.savedVersion, g.notices = saved.version, g.notices[saved.notices:]
	if g.version == saved.version {
		g.gaps = g.gaps[max(len(g.gaps)-maxKnownGaps, 0):]
	}
}

// Gaps returns the gaps that end at or after an instant, newest first, those not yet written included.
func (l *Ledger) Gaps(ctx context.Context, since message.Instant) ([]Gap, error) {
	l.notesMu.RLock()
	gaps := slices.Clone(l.gaps)
	l.notesMu.RUnlock()
	stored, err := readable(selectAll(ctx, l.reads, (*Gap).columns, selectGaps+" AND to_at >= ?", since))
	if err != nil {
		return nil, fmt.Errorf("read gaps: %w", err)
	}
	gaps = append(gaps, stored...) // Of two with one number, that in memory is the later.
	slices.SortStableFunc(gaps, func(a, b Gap) int { return cmp.Compare(b.number, a.number) })
	gaps = slices.CompactFunc(gaps, func(a, b Gap) bool { return a.number == b.number })
	return slices.DeleteFunc(gaps, func(gap Gap) bool { return gap.To < since }), nil
}

// Notices returns the latest notices, newest first.
func (l *Ledger) Notices(ctx context.Context, limit int) ([]Notice, error) {
	notices, err := selectAll(ctx, l.reads, func(n *Notice) []any { return []any{&n.At, &n.VHost, &n.Actor, &n.Text} },
		"SELECT at, vhost, actor, text FROM notices WHERE intact ORDER BY notice DESC LIMIT ?", limit)
	if err != nil {
		return nil, fmt.Errorf("read notices: %w", err)
	}
	return notices, nil
}
