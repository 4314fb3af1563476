package wiretap

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	waitingRejections = 16 << 10
	// lookupLimit is how long a rejection waits to learn whether its queue has a dead-letter exchange.
	lookupLimit = 2 * time.Second
	// lookupTTL is how long the answer is believed, since a policy can change it.
	lookupTTL = 2 * time.Second
)

// rejection is a Rejected event that has its grace period, unless it proves final.
type rejection struct {
	id    message.ID
	vhost string
	event message.Event
	// recorded is set if the event has gone to the ledger as it stands.
	recorded bool
}

// offer hands a rejection to recordRejections, if that can take it at once.
func (p *Proxy) offer(r rejection) bool {
	if p.options.Discards == nil {
		return false
	}
	select {
	case p.rejections <- r:
		return true
	default:
		return false
	}
}

// recordRejections records each rejection, as final if its queue is known to discard it. Traffic does not wait for this.
func (p *Proxy) recordRejections(ctx context.Context) {
	type place struct{ vhost, queue string }
	cache, expires := map[place]bool{}, time.Time{}
	for r := range p.rejections {
		if time.Now().After(expires) {
			clear(cache)
			expires = time.Now().Add(lookupTTL)
		}
		where := place{r.vhost, r.event.Queue}
		discards, known := cache[where]
		if left := lookupLimit - p.ledger.Now().Sub(r.event.At); !known && left > 0 {
			limited, cancel := context.WithTimeout(ctx, left)
			answer, err := p.options.Discards(limited, where.vhost, where.queue)
			cancel()
			if err != nil {
				p.log.Debug("cannot tell whether a queue has a dead-letter exchange", "queue", where.queue, "error", err)
			}
			discards = answer && err == nil
			cache[where] = discards
		}
		if discards {
			r.event.Flags, r.event.RetryAt = message.Final, 0
			r.event.Reason = "rejected, and its queue has no dead-letter exchange"
		}
		if r.recorded {
			r.event.At++
		}
		if discards || !r.recorded {
			p.ledger.Record(ledger.Entry{ID: r.id, Event: r.event})
		}
	}
}
