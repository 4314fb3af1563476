package format

import (
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// unwrapped is the failed message inside an error that a framework made of it, and what that error says.
type unwrapped struct {
	format                       Format
	queue, exchange, key, reason string
	properties                   wire.Properties
	body                         []byte
	at                           time.Time
	// changes say how it differs from the error.
	changes []Change
}

// MayWrap reports cheaply whether a message may be a framework's error with the failed message, id and all, inside it.
func MayWrap(p *wire.Properties, body []byte) bool {
	return strings.HasPrefix(p.Type, easyNetQType) || maybeSneakers(p, body)
}

// unwrap reports false for any other message, and for an error that it cannot rebuild in full.
func unwrap(letter *Letter) (*unwrapped, bool) {
	switch {
	case strings.HasPrefix(letter.Properties.Type, easyNetQType):
		return unwrapEasyNetQ(letter.Body)
	case maybeSneakers(&letter.Properties, letter.Body):
		return unwrapSneakers(letter)
	}
	return nil, false
}

func (u *unwrapped) describe(death *Death) {
	death.Format, death.GaveUp, death.Wrapped = u.format, true, true
	death.FailedAt = message.InstantOf(u.at)
	death.Queue, death.Exchange, death.RoutingKey, death.Reason = u.queue, u.exchange, u.key, u.reason
}
