package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// maxClaimedPages bounds the time that one claim keeps the writer.
const maxClaimedPages = 32

// ClaimedSend is a leg that has been recorded as sent, for the tap publisher to send.
type ClaimedSend struct {
	ID message.ID
	// Number is its turn among this node's sends, and Sender the node as it then was.
	Number message.Seq
	Sender message.Node
	// Origin is where the message was first published to.
	Origin message.Copy
	// Leg is as it stood before, but for Attempt, which numbers this send.
	Leg message.Leg
}

// Take says which due legs to claim.
type Take struct {
	VHost string
	// Below leaves out the messages from this Number on.
	Below message.Seq
	// Legs and Bytes bound the claim; the leg that passes Bytes is still taken.
	Legs, Bytes int
	// Actor names the sender.
	Actor string
}

// SendsDue signals that legs may be due to be sent. It is meant for one receiver.
func (l *Ledger) SendsDue() <-chan struct{} { return l.sendsDue }

// Backlog is the tap publisher's work in one vhost.
type Backlog struct {
	VHost string
	// Due legs are to be sent now, and Scheduled ones later.
	Due, Scheduled int
}

// Backlogs lists the vhosts in which there is something to send.
func (l *Ledger) Backlogs(ctx context.Context) ([]Backlog, error) {
	var running []message.Node
	for _, n := range l.Nodes() {
		running = append(running, n.Node)
	}
	backlogs, err := selectAll(ctx, l.reads, func(d *Backlog) []any { return []any{&d.VHost, &d.Due, &d.Scheduled} }, `
		SELECT vhost, sum(due), sum(scheduled) FROM (
			SELECT vhost, n AS due, 0 AS scheduled FROM facets WHERE send_state > 0 AND send_state = ?1 AND (step = ?3 OR ?4 AND NOT step IN (SELECT value FROM json_each(?5)))
			UNION ALL SELECT vhost, 0, n FROM facets WHERE state = ?2 AND step > 0 AND send_state = 0
		) backlogs GROUP BY vhost`, message.SendDue, message.StateLost, l.Node(), l.Leads(), numberList(running))
	if err != nil {
		return nil, fmt.Errorf("look for messages to send: %w", err)
	}
	return backlogs, nil
}

// Take claims the legs that are due to be sent, oldest first, and records them as sent. It returns none only if none is due.
func (l *Ledger) Take(ctx context.Context, take Take) ([]ClaimedSend, error) {
	var sends []ClaimedSend
	err := l.writeFolded(ctx, func(tx *txn) error {
		running, err := tx.runningNodes()
		if err != nil {
			return err
		}
		// A node sends what it has accepted, which keeps that in order. The leader sends the rest.
		var me message.Node
		if tx.lane != nil {
			me = tx.lane.node
		}
		leads := tx.lane == nil || tx.lane.state.leader == me
		isMine := func(sender message.Node) bool { return sender == me || leads && !slices.Contains(running, sender) }
		// What a node that has gone had in flight comes before the rest of its messages.
		if tx.lane != nil && leads {
			if err := errors.Join(tx.interruptSends(), tx.flush()); err != nil {
				return err
			}
		}
		pages, err := tx.duePages(take.VHost, isMine)
		if err != nil {
			return err
		}
		size := 0
		return tx.claim(pages, func(item *Item, leg *message.Leg, add func(message.Event)) bool {
			if len(sends) >= take.Legs || size >= take.Bytes {
				return false
			}
			if leg.SendState != message.SendDue || item.VHost != take.VHost || l.numberOf(item) >= take.Below || !isMine(item.SenderOf(leg)) {
				return true
			}
			if leg.State == message.StateLost {
				add(message.Event{Kind: message.Resent, Actor: take.Actor})
			}
			if sends == nil {
				sends = make([]ClaimedSend, 0, min(take.Legs, len(pages)*pageSize))
			}
			send := ClaimedSend{ID: item.ID, Number: l.numberOf(item), Sender: me, Origin: item.Copy, Leg: *leg}
			send.Leg.Attempt++
			add(message.Event{Kind: message.Sent, Attempt: send.Leg.Attempt, Actor: take.Actor, Action: leg.Action, Sender: me})
			sends, size = append(sends, send), size+leg.Copy.Content.Size()
			return true
		})
	})
	if err != nil {
		return nil, fmt.Errorf("take messages to send: %w", err)
	}
	return sends, nil
}

// runningNodes is empty unless the ledger is shared.
func (tx *txn) runningNodes() ([]message.Node, error) {
	if tx.lane == nil {
		return nil, nil
	}
	return selectColumn[message.Node](context.Background(), tx, "SELECT node FROM nodes")
}

// duePages lists the first pages that have something due for some senders. It never reads a long backlog whole.
func (tx *txn) duePages(vhost string, wanted func(message.Node) bool) (pages []pageNumber, err error) {
	type facet struct {
		id     int64
		sender message.Node
	}
	facets, err := selectAll(context.Background(), tx, func(f *facet) []any { return []any{&f.id, &f.sender} },
		"SELECT facet, step FROM facets WHERE send_state > 0 AND send_state = ? AND vhost = ?", message.SendDue, vhost)
	for i := 0; i < len(facets) && err == nil; i++ {
		if wanted(facets[i].sender) {
			var some []pageNumber
			some, err = selectColumn[pageNumber](context.Background(), tx, "SELECT page FROM postings WHERE facet = ? ORDER BY page LIMIT ?", facets[i].id, maxClaimedPages)
			pages = append(pages, some...)
		}
	}
	slices.Sort(pages)
	pages = slices.Compact(pages)
	return pages[:min(len(pages), maxClaimedPages)], err
}

// Resend queues up to limit legs whose schedule step is due, and returns how many.
func (l *Ledger) Resend(ctx context.Context, vhost string, step, limit int, actor string) (int, error) {
	return l.claimDue(ctx, message.StateLost, vhost, step, limit, func(*message.Leg) message.Event {
		return message.Event{Kind: message.Resent, Step: step, Actor: actor}
	})
}

// EndGrace calls up to limit rejected legs dead whose grace period is over, and returns how many.
func (l *Ledger) EndGrace(ctx context.Context, limit int) (int, error) {
	return l.claimDue(ctx, message.StateRejected, "", message.GraceStep, limit, func(leg *message.Leg) message.Event {
		return message.Event{Kind: message.Rejected, Flags: message.Final, Reason: leg.Reason}
	})
}

// DueSteps lists the schedule steps in which a vhost has legs due.
func (l *Ledger) DueSteps(ctx context.Context, vhost string) ([]int, error) {
	return selectColumn[int](ctx, l.reads, `
		SELECT DISTINCT step FROM postings INDEXED BY postings_due JOIN facets USING (facet)
		WHERE `+isDue+` AND state = ?4 AND vhost = ?5 ORDER BY step`, l.dueArgs(l.Now(), message.StateLost, vhost)...)
}

func (l *Ledger) claimDue(ctx context.Context, state message.State, vhost string, step, limit int, event func(*message.Leg) message.Event) (int, error) {
	// Looking needs no writer, and mostly finds nothing.
	now := l.Now()
	pages, err := selectColumn[pageNumber](ctx, l.reads, `
		SELECT DISTINCT page FROM postings INDEXED BY postings_due JOIN facets USING (facet)
		WHERE `+isDue+` AND state = ?4 AND step = ?5 AND ?6 IN ('', vhost) ORDER BY page LIMIT ?7`,
		l.dueArgs(now, state, step, vhost, min(limit, 16*maxClaimedPages))...)
	if err != nil || len(pages) == 0 {
		return 0, err
	}
	claimed := 0
	err = l.writeFolded(ctx, func(tx *txn) error {
		return tx.claim(pages, func(item *Item, leg *message.Leg, add func(message.Event)) bool {
			if leg.State == state && leg.Step == step && leg.RetryAt != 0 && (leg.RetryAt <= now || isAhead(leg.Since, now)) && admits(vhost, item.VHost) {
				add(event(leg))
				claimed++
			}
			return claimed < limit
		})
	})
	if err != nil {
		return 0, fmt.Errorf("claim the messages that are due: %w", err)
	}
	return claimed, nil
}

// claim visits the legs on some pages until visit returns false. An event passed to add happens now, on that leg.
func (tx *txn) claim(pages []pageNumber, visit func(item *Item, leg *message.Leg, add func(message.Event)) bool) error {
	var (
		p    *page
		item *Item
		leg  *message.Leg
		err  error
	)
	add := func(e message.Event) {
		e.Queue = leg.Queue
		tx.addClaim(p, item, &e)
	}
	for _, number := range pages {
		if p, err = tx.page(number); err != nil {
			return err
		}
		for item = range p.all {
			for i := range item.Summary.Legs {
				if leg = &item.Summary.Legs[i]; !visit(item, leg, add) {
					return nil
				}
			}
		}
	}
	return nil
}
