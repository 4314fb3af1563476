package format

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/tracker/tracker/internal/wire"
)

func readMassTransit(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	death.GaveUp = true
	suffix := "_skipped"
	death.Reason = "skipped: no consumer takes this type of message"
	if text(headers, "MT-Reason") != "dead-letter" {
		suffix = "_error"
		death.Queue = queueOfAddress(text(headers, "MT-Fault-InputAddress"))
		death.Reason = labelled(text(headers, "MT-Fault-ExceptionType"), text(headers, "MT-Fault-Message"))
		death.Type = cmp.Or(death.Type, text(headers, "MT-Fault-MessageType"))
	}
	// The error queue and the exchange that feeds it share a name.
	if queue, ok := strings.CutSuffix(cmp.Or(letter.Source, letter.Exchange), suffix); ok && death.Queue == "" {
		death.Queue = queue
	}
	if death.Queue != "" {
		death.Exchange = death.Queue // An endpoint's queue and exchange share a name too.
	}
}

func hasMassTransitEnvelope(p *wire.Properties, _ []byte) bool {
	return strings.HasPrefix(p.ContentType, "application/vnd.masstransit+json")
}

func mendMassTransit(r *Replay) {
	if envelope := parseObject(r.Body); r.dropMembers(envelope, "headers", names{"MT-Redelivery-Count"}) {
		r.Body = envelope.bytes()
	}
}

func massTransitMessage(body []byte) []byte { return parseObject(body).get("message") }

// queueOfAddress reads rabbitmq://host/vhost/NAME, where a queue parameter overrides the name.
func queueOfAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return cmp.Or(u.Query().Get("queue"), u.Path[strings.LastIndexByte(u.Path, '/')+1:])
}

func readNServiceBus(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	death.GaveUp = true
	death.failedIn(text(headers, "NServiceBus.FailedQ"))
	death.Reason = labelled(text(headers, "NServiceBus.ExceptionInfo.ExceptionType"),
		text(headers, "NServiceBus.ExceptionInfo.Message"))
	death.MessageID = cmp.Or(death.MessageID, text(headers, "NServiceBus.MessageId"))
	enclosed, _, _ := strings.Cut(text(headers, "NServiceBus.EnclosedMessageTypes"), ",")
	death.Type = cmp.Or(death.Type, enclosed)
}

func readRebus(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	address := text(headers, "rbs2-source-queue")
	death.GaveUp = address != "" && headers.Has("rbs2-error-details")
	if key, exchange, routed := strings.Cut(address, "@"); routed {
		death.Exchange, death.RoutingKey = exchange, key
	} else {
		death.failedIn(address)
	}
	// The details may open with "5 unhandled exceptions: TIME: ".
	death.Reason = firstLine(text(headers, "rbs2-error-details"))
	if _, list, ok := strings.Cut(death.Reason, " unhandled exceptions: "); ok {
		if _, exception, ok := strings.Cut(list, ": "); ok {
			death.Reason = exception
		}
	}
	death.MessageID = cmp.Or(death.MessageID, text(headers, "rbs2-msg-id"))
	death.Type = cmp.Or(death.Type, text(headers, "rbs2-msg-type"))
}

// readWolverine reads both modes: a plain rejection, and a republish with the exception.
func readWolverine(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	failure := labelled(text(headers, "exception-type"), text(headers, "exception-message"))
	if failure == "" {
		readXDeath(letter, death)
		return
	}
	death.GaveUp, death.Reason = true, failure
	if u, err := url.Parse(text(headers, "original-destination")); err == nil && u.Host == "queue" {
		death.failedIn(strings.Trim(u.Path, "/"))
	}
}

// warnWolverine keeps the id, which handlers and sagas may rely on. Nothing in a letter says whether the inbox is durable.
func warnWolverine(r *Replay) {
	if id := clip(r.Properties.MessageID, maxShown); id != "" {
		r.note("message_id", id, id, "A durable inbox acks, without handling it, a message whose id it saw in the last five minutes. "+
			"If the endpoint has one, wait that long after the failure.")
	}
}
