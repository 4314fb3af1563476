package format

import (
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// failedAt is when a framework's headers say that it gave up, or zero.
func failedAt(headers wire.Table) time.Time {
	if at, err := time.Parse(time.RFC3339, text(headers, "MT-Fault-Timestamp")); err == nil {
		return at
	}
	// NServiceBus puts a colon before the fraction, and the zone is always UTC.
	if stamp := text(headers, "NServiceBus.TimeOfFailure"); strings.HasSuffix(stamp, "Z") {
		if at, err := time.Parse(time.DateTime, stamp[:min(len(stamp), len(time.DateTime))]); err == nil {
			return at
		}
	}
	if ms, err := strconv.ParseInt(text(headers, "failed-at"), 10, 64); err == nil && headers.Has("exception-type") {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

// Letter describes the letter for its event. It keeps a time of death only if that is clearly earlier than now: clocks differ, and some are unset.
// A letter that is known to have waited keeps any time that is past.
func (d *Death) Letter(routingKey string, waited bool) message.Letter {
	if at := d.FailedAt.Time(); at.Year() < 2007 || time.Since(at) < 0 || time.Since(at) < time.Minute && !waited {
		return message.Letter{RoutingKey: routingKey}
	}
	return message.Letter{RoutingKey: routingKey, DiedAt: d.FailedAt}
}
