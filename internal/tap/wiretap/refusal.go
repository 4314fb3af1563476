package wiretap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// refusal is the broker's reason for closing a channel or connection.
type refusal struct {
	wire.Close
	// reason says it in plain words, followed by the broker's own.
	reason string
}

func readRefusal(f wire.Frame, closed string) refusal {
	var r refusal
	_ = r.Decode(f) // After an error, keep the fields decoded so far.
	r.reason = fmt.Sprintf("the broker closed the %s%s (%d %s)", closed, r.because(), r.Code, printable(r.Text))
	return r
}

func (r *refusal) because() string {
	for _, known := range [...]struct{ words, meaning string }{
		{"unknown delivery tag", "a delivery was answered twice, or on the wrong channel"},
		{"delivery acknowledgement on channel", "a consumer held a delivery for longer than the consumer timeout"},
		{"NOT_FOUND - no exchange", "the client named an exchange that does not exist"},
		{"NOT_FOUND - no queue", "the client named a queue that does not exist"},
		{"internal exchange", "the client published to an internal exchange"},
		{"ACCESS_REFUSED", "the client is not allowed what it asked for"},
		{"user_id property", "a message's user_id is not the user that published it"},
		{"invalid expiration", "a message's expiration is not a whole number"},
		{"message size", "a message is too large"},
		{"partial tx completion", "a queue refused part of a transaction"},
		{"CONNECTION_FORCED", "an operator or a shutdown ended it"},
	} {
		if strings.Contains(r.Text, known.words) {
			return " because " + known.meaning
		}
	}
	return ""
}

// hasBadProperties reports whether a broker might refuse a message over its properties.
func hasBadProperties(labels wire.Labels, user string) bool {
	return labels.UserID != "" && labels.UserID != user || strings.Trim(labels.Expiration, "0123456789") != ""
}

// fits reports whether the refusal, which names no message, could be about this one.
func (r *refusal) fits(p publish) bool {
	switch {
	case r == nil || r.Cause != wire.BasicPublish:
		return false
	case strings.Contains(r.Text, "user_id property"), strings.Contains(r.Text, "invalid expiration"):
		return p.badProperties
	case strings.Contains(r.Text, "message size"):
		return strings.Contains(r.Text, "message size "+strconv.Itoa(int(p.size))+" ")
	}
	return strings.Contains(r.Text, "exchange '"+message.Copy{Exchange: p.exchange}.ExchangeName()+"'")
}

// losePublishes records that an ended channel's publishes will get no answer.
func (ch *channel) losePublishes(r *refusal) {
	unanswered := ch.unconfirmed.Drain(nil)
	for _, tx := range ch.committing {
		unanswered = append(unanswered, tx.publishes...)
	}
	if n := len(ch.noConfirm); n > 0 && r != nil && r.Cause == wire.BasicPublish {
		// The broker dropped the publish that it refused and all after it. The earlier ones stand.
		first := slices.IndexFunc(ch.noConfirm, r.fits)
		if first < 0 && len(unanswered)+len(ch.open.publishes) == 0 {
			first = n - 1
		}
		if first >= 0 {
			unanswered = append(ch.noConfirm[first:], unanswered...)
		}
	}
	// The broker certainly dropped the last publish that fits its reason, and all after it. It may have the earlier ones.
	certain := len(unanswered)
	for i, p := range unanswered {
		if r.fits(p) {
			certain = i
		}
	}
	for i, p := range append(unanswered, ch.open.publishes...) {
		if i >= certain {
			ch.fail(p, message.Lost, message.Final, ch.ended)
		} else {
			ch.fail(p, message.Lost, 0, "no confirm came before "+ch.ended)
		}
	}
	ch.noConfirm = nil
}
