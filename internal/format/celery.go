package format

import (
	"cmp"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

func isCelery(p *wire.Properties, _ []byte) bool { return p.Headers.Has("id") && p.Headers.Has("lang") }

func readCelery(letter *Letter, death *Death) {
	readXDeath(letter, death)
	death.MessageID = cmp.Or(death.MessageID, text(letter.Properties.Headers, "id"))
	death.Type = cmp.Or(death.Type, text(letter.Properties.Headers, "task"))
}

func mendCelery(r *Replay) {
	if retries, _ := r.Properties.Headers.Get("retries").Int(); retries > 0 {
		r.setHeader("retries", wire.Int(0), whyFullSet)
	}
	expires := text(r.Properties.Headers, "expires")
	deadline, err := time.Parse(time.RFC3339, expires)
	if err != nil {
		deadline, err = time.Parse("2006-01-02T15:04:05", expires) // Celery reads a time without a zone as UTC.
	}
	if err == nil && deadline.Before(time.Now()) {
		r.setHeader("expires", wire.Value{}, "The task's deadline has passed, so a worker would discard it without running it.")
	}
}
