package format

import (
	"cmp"

	"github.com/tracker/tracker/internal/wire"
)

const deathHeader = "x-death"

// readXDeath reads the broker's history of deaths, which is newest first.
//
// An expiry that follows a rejection is a retry queue doing its job, so the
// rejection names the failing queue. Each entry keeps the route by which the
// message first reached its queue, however often it went round afterwards.
func readXDeath(letter *Letter, death *Death) {
	entries, _ := letter.Properties.Headers.Get(deathHeader).Array()
	var newest, failure wire.Table
	for _, value := range entries {
		entry, _ := value.Table()
		queue := text(entry, "queue")
		if queue == "" {
			return // A damaged entry may be the one that matters.
		}
		if queue == letter.Source {
			continue
		}
		if newest == nil {
			newest, failure = entry, entry
		}
		if reason := text(entry, "reason"); reason != ReasonExpired {
			// After an older overflow nobody had failed yet, so the expiry stands.
			if reason != ReasonMaxLength {
				failure = entry
			}
			break
		}
	}
	if failure == nil {
		return
	}
	death.Queue, death.Reason = text(failure, "queue"), text(failure, "reason")
	if text(newest, "queue") == death.Queue {
		death.Reason = cmp.Or(text(newest, "reason"), death.Reason)
	}
	death.AfterRejection = death.Reason == ReasonRejected
	exchange, named := failure.Get("exchange").Text()
	if keys, _ := failure.Get("routing-keys").Array(); named && len(keys) > 0 {
		if key, ok := keys[0].Text(); ok { // The rest are CC keys.
			death.Exchange, death.RoutingKey = exchange, key
		}
	}
}

// originalExpiration is the expiration that the broker took off when the message expired or was rejected.
func originalExpiration(headers wire.Table) string {
	entries, _ := headers.Get(deathHeader).Array()
	if len(entries) == 0 {
		return ""
	}
	oldest, _ := entries[len(entries)-1].Table()
	return text(oldest, "original-expiration")
}
