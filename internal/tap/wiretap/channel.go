package wiretap

import (
	"cmp"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// openLimit is how many unanswered publishes, and how many unanswered deliveries, one channel's answers are followed for.
const openLimit = 1 << 20

// channel mirrors what the broker knows of one channel. The connection's lock guards it.
type channel struct {
	conn   *connection
	number uint16
	// left is why the client closed or dropped the channel, and ended why the broker did. Both are empty while it is open.
	left, ended string

	outgoing    outgoing
	confirming  bool
	lastPublish uint64
	lastCommit  *commit
	unconfirmed wire.Window[publish]
	// noConfirm has the latest publishes made without confirms, in case the broker closes the channel over one of them.
	noConfirm []publish
	returns   returns

	transacted bool
	open       transaction
	committing []transaction

	incoming incoming
	queues   queues
	unacked  wire.Window[*delivery]
	// partial is set once some delivery is missing from unacked.
	partial bool
	// badTag is set once the client has acked or rejected an unknown delivery tag, after which the broker ignores the channel.
	badTag bool

	answered []*delivery

	usage usage
	stop  channelStop
}

func (c *connection) openChannel(number uint16) {
	if old := c.channels[number]; old != nil {
		old.outgoing.release()
		old.incoming.release()
		old.end("the client opened its channel again", nil)
	}
	ch := &channel{conn: c, number: number, ended: c.ended}
	ch.outgoing.proxy, ch.incoming.proxy = c.proxy, c.proxy
	c.channels[number] = ch
}

func (ch *channel) now() message.Instant { return ch.conn.proxy.ledger.Now() }

// gone returns why the channel is closed, or "" while it is open.
func (ch *channel) gone() string { return cmp.Or(ch.ended, ch.left) }

// leave follows the client's close. Its deliveries are requeued as of now, since
// another consumer may have them before close-ok. Confirms may still come.
func (ch *channel) leave(why string) {
	if ch.gone() != "" {
		return
	}
	ch.left = why
	for _, p := range ch.unconfirmed.All {
		if !p.ignored && p.republished == nil {
			ch.conn.proxy.abandoned.put(p.fingerprint, p.id)
		}
	}
	// After an unknown tag the broker's own close is on its way, and says more.
	if !ch.badTag {
		ch.rollBack(why + " without committing")
		ch.requeueAll(why)
	}
}

// end handles the broker's close or close-ok, or the loss of the connection. No confirm or ack counts after it.
func (ch *channel) end(why string, refusal *refusal) {
	if ch.ended != "" {
		return
	}
	if refusal == nil && ch.left != "" {
		why = ch.left
	}
	ch.ended = why
	ch.unsubscribeAll()
	ch.losePublishes(refusal)
	for _, tx := range append(ch.committing, ch.open) {
		for _, s := range tx.settlements {
			ch.settle(settlement{s.delivery, message.Requeued}, ch.now(), ch.ended)
		}
	}
	ch.open, ch.committing = transaction{}, nil
	ch.requeueAll(ch.ended)
}

// overflow records a tracking gap: the channel is past a limit, so a confirm or ack will go unrecorded.
func (ch *channel) overflow(what string) {
	now := ch.now()
	ch.conn.proxy.ledger.NoteGap(now, now, "a channel on the wire tap had "+what+", so some of its answers were not recorded")
}
