package wiretap

import (
	"cmp"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// transaction holds the publishes and acks that take effect at tx.commit.
type transaction struct {
	publishes   []publish
	settlements []settlement
	// at is when the client asked to commit. A requeued message can be delivered again before commit-ok.
	at     message.Instant
	commit *commit
}

func (ch *channel) commit() {
	if !ch.transacted || ch.badTag || ch.gone() != "" {
		return
	}
	ch.open.at, ch.open.commit = ch.now(), ch.lastCommit
	ch.committing, ch.open = append(ch.committing, ch.open), transaction{}
}

// committed follows commit-ok, which like a confirm waits for its messages to be durable.
func (ch *channel) committed() {
	tx, ok := shift(&ch.committing)
	if !ok {
		return
	}
	ch.watchCommit(&tx)
	ch.conn.toClient.holdFor(ch.number, tx.commit)
	for _, p := range tx.publishes {
		ch.conn.toClient.holdFor(ch.number, p.commit)
		ch.ack(p, "committed")
	}
	for _, s := range tx.settlements {
		ch.settle(s, tx.at, "")
	}
}

// rollBack withdraws the open transaction's publishes, and leaves its deliveries unanswered again.
func (ch *channel) rollBack(why string) {
	for _, p := range ch.open.publishes {
		ch.fail(p, message.Lost, message.Final|message.RolledBack, why)
	}
	if len(ch.open.settlements) > 0 {
		held := ch.unacked.Drain(nil)
		for _, s := range ch.open.settlements {
			held = append(held, s.delivery)
		}
		slices.SortFunc(held, func(a, b *delivery) int { return cmp.Compare(a.tag, b.tag) })
		for _, d := range held {
			ch.unacked.Add(d.tag, d)
		}
	}
	ch.open = transaction{}
}

// shift takes the first item off a list.
func shift[T any](list *[]T) (first T, ok bool) {
	if len(*list) == 0 {
		return first, false
	}
	first, (*list)[0] = (*list)[0], first
	*list = (*list)[1:]
	return first, true
}
