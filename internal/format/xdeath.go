package format

import (
	"cmp"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const deathHeader = "x-death"

// readXDeath reads the broker's history of deaths, which is newest first.
//
// Only a rejection or a delivery limit shows that a consumer tried the message. A queue in which it expired, or
// which it was pushed out of, may as well be a delay queue or an earlier dead-letter queue, so the history is read past
// those. Each entry keeps the route by which the message first reached its queue, however often it went round afterwards.
func readXDeath(letter *Letter, death *Death) {
	entries, _ := letter.Properties.Headers.Get(deathHeader).Array()
	var newest, failure, waited wire.Table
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
			newest = entry
		}
		if !NeverTried(text(entry, "reason")) {
			failure = entry
			break
		}
		if waited == nil || PurposeOf(queue) == ForWork && PurposeOf(text(waited, "queue")) != ForWork {
			waited = entry
		}
	}
	switch {
	case failure != nil:
		if death.Queue, death.Reason = text(failure, "queue"), text(failure, "reason"); text(newest, "queue") == death.Queue {
			death.Reason = cmp.Or(text(newest, "reason"), death.Reason)
		}
	case waited != nil:
		failure, death.Likely = waited, text(waited, "queue")
		death.Reason = text(waited, "reason") + " in " + death.Likely
	default:
		return
	}
	death.AfterRejection = death.Reason == ReasonRejected
	if at, ok := failure.Get("time").Time(); ok {
		death.At = message.InstantOf(at)
	}
	exchange, named := failure.Get("exchange").Text()
	if keys, _ := failure.Get("routing-keys").Array(); named && len(keys) > 0 {
		if key, ok := keys[0].Text(); ok { // The rest are CC keys.
			death.Exchange, death.RoutingKey = exchange, key
		}
	}
}

// doubtHistory reads a letter that an application has published itself, with an x-death copied along with the other
// headers. A wait in a delay queue is then no cause, and a rejection may have been another message's.
func doubtHistory(letter *Letter, death *Death) {
	if death.Format != XDeath && death.Format != "" {
		return
	}
	signs := ReadSigns(letter, death)
	if NeverTried(death.Reason) && death.Queue == "" && (signs.Error != "" || PurposeOf(death.Likely) == ForRetries && PurposeOf(letter.Source) == ForErrors) {
		death.Reason = ""
	}
	switch named := signs.Queues; {
	case len(named) != 1 || named[0] == death.Queue || NeverTried(death.Reason):
	case death.Queue == "":
		death.Likely = named[0]
	case !justDied(letter, death.Queue) && signs.Error != "":
		death.Queue, death.Likely, death.Reason, death.AfterRejection = "", named[0], "", false
	}
}

func waitedIn(headers wire.Table) (queues []string) {
	entries, _ := headers.Get(deathHeader).Array()
	for _, entry := range entries {
		if reason, _ := entry.Get("reason").Text(); !NeverTried(reason) {
			break
		}
		queue, _ := entry.Get("queue").Text()
		queues = append(queues, queue)
	}
	return queues
}

// justDied reports whether the broker's newest entry is for a queue.
func justDied(letter *Letter, queue string) bool {
	entries, _ := letter.Properties.Headers.Get(deathHeader).Array()
	if len(entries) == 0 {
		return false
	}
	newest, _ := entries[0].Table()
	return text(newest, "queue") == queue
}

// NeverTried reports whether a reason is the broker's for a message that expired, or was pushed out of a full queue.
func NeverTried(reason string) bool {
	return Expired(reason) || reason == ReasonMaxLength || strings.HasPrefix(reason, ReasonMaxLength+" in ")
}

// Expired reports whether a reason is the broker's for a message whose TTL ran out.
func Expired(reason string) bool {
	return reason == ReasonExpired || strings.HasPrefix(reason, ReasonExpired+" in ")
}

// originalExpiration is the expiration that the broker took off when the message expired or was rejected.
func originalExpiration(headers wire.Table) string {
	entries, _ := headers.Get(deathHeader).Array()
	if len(entries) == 0 {
		return ""
	}
	expiration, _ := entries[len(entries)-1].Get("original-expiration").Text()
	return expiration
}
