// Package format knows how RabbitMQ and each messaging framework mark a failed
// message: how to read where and why it failed, and what to take off it before
// it is sent again. It does no I/O, and trusts no header to have the right type.
package format

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/wire"
)

// Format names whoever marked a message as failed. It is empty if nobody did.
type Format string

// The formats.
const (
	XDeath            Format = "x-death"
	SpringAMQP        Format = "Spring AMQP"
	SpringCloudStream Format = "Spring Cloud Stream"
	MassTransit       Format = "MassTransit"
	NServiceBus       Format = "NServiceBus"
	EasyNetQ          Format = "EasyNetQ"
	Rebus             Format = "Rebus"
	Wolverine         Format = "Wolverine"
	Celery            Format = "Celery"
	Rascal            Format = "Rascal"
	Watermill         Format = "Watermill"
	Symfony           Format = "Symfony Messenger"
	Dramatiq          Format = "Dramatiq"
	Laravel           Format = "Laravel"
	Sneakers          Format = "Sneakers"
	// Custom is any that the configuration file describes.
	Custom Format = "error-headers"
)

// framework is one row of the table of formats.
type framework struct {
	format Format
	// marks are headers of which any one identifies the framework.
	marks names
	// also is a further condition, for marks that other software might use too, or the only one if there are none.
	also func(*wire.Properties, []byte) bool
	read func(*Letter, *Death)
	// stale are the headers that a replay leaves off, apart from those in kept.
	stale, kept names
	// adjust makes the changes that are more than leaving a header off.
	adjust func(*Replay)
	// stable is the part of a body that the framework's retries, and adjust, leave alone. It is empty if it finds none.
	stable func([]byte) []byte
}

// frameworks is the table. EasyNetQ and Sneakers are not in it, because they wrap the whole message.
//
//nolint:gochecknoglobals // A lookup table that is never written.
var frameworks = [...]framework{
	{
		format: MassTransit, marks: names{"MT-Reason"}, read: readMassTransit,
		stale: names{"MT-Reason", "MT-Fault-*", "MT-Host-*", "MT-Redelivery-Count"},
		kept:  names{"MT-Fault-Address", "MT-Host-Info"},
	},
	{
		// With the envelope, it is there that the redelivery count is read from, whether or not the message has faulted.
		format: MassTransit, also: hasMassTransitEnvelope, read: readXDeath, adjust: mendMassTransit, stable: massTransitMessage,
		stale: names{"MT-Redelivery-Count"},
	},
	{
		format: NServiceBus, marks: names{"NServiceBus.FailedQ"}, read: readNServiceBus,
		stale: names{"NServiceBus.Retries*", "NServiceBus.FailedQ", "NServiceBus.TimeOfFailure",
			"NServiceBus.ExceptionInfo.*", "NServiceBus.Timeout.Expire", "ServiceControl.EditOf"},
	},
	{
		format: Rebus, marks: names{"rbs2-error-details", "rbs2-source-queue"}, read: readRebus,
		stale: names{"rbs2-error-details", "rbs2-source-queue", "rbs2-delivery-count"},
	},
	{
		format: SpringAMQP, marks: names{"x-exception-message", "x-exception-stacktrace"}, read: readSpring,
		stale: names{"x-exception-*", "x-original-*", "retry-count", "retry_count"},
	},
	{
		format: Watermill, marks: names{"reason_poisoned"}, read: readWatermill,
		stale: names{"reason_poisoned", "topic_poisoned", "handler_poisoned", "subscriber_poisoned"},
	},
	{
		format: Wolverine, marks: names{"wolverine-protocol-version", "accepted-content-types", "exception-stack"},
		read: readWolverine, adjust: warnWolverine,
		stale: names{"exception-type", "exception-message", "exception-stack", "failed-at", "original-destination",
			"attempts"},
	},
	{format: Rascal, marks: names{"rascal"}, read: readRascal, adjust: mendRascal},
	{format: Celery, marks: names{"task"}, also: isCelery, read: readCelery, adjust: mendCelery},
	{
		format: Symfony, also: isSymfony, read: readSymfony, adjust: mendSymfony, stable: symfonyMessage,
		stale: names{stampHeader + failureStamp, stampHeader + redeliveryStamp, stampHeader + errorStamp, stampHeader + delayStamp},
	},
	{format: Laravel, marks: names{"laravel"}, read: readLaravel, adjust: mendLaravel, stable: laravelJob},
	{format: Dramatiq, also: isDramatiq, read: readDramatiq, adjust: mendDramatiq, stable: dramatiqCall},
}

func (f *framework) matches(p *wire.Properties, body []byte) bool {
	return (f.marks == nil || slices.ContainsFunc(f.marks, p.Headers.Has)) && (f.also == nil || f.also(p, body))
}

// names lists header names. One that ends in * stands for every name with that start.
type names []string

func (n names) match(key string) bool {
	for _, name := range n {
		if start, wild := strings.CutSuffix(name, "*"); key == name || wild && strings.HasPrefix(key, start) {
			return true
		}
	}
	return false
}

// text is a header's text, or "" if it is absent or of another type.
func text(headers wire.Table, key string) string {
	s, _ := headers.Get(key).Text()
	return s
}

// clip makes valid UTF-8 of at most limit bytes, and an ellipsis.
func clip(s string, limit int) string {
	if len(s) > limit {
		for limit > 0 && !utf8.RuneStart(s[limit]) {
			limit--
		}
		s = s[:limit] + "…"
	}
	return strings.ToValidUTF8(s, "?")
}

func firstLine(s string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(s), "\n")
	return strings.TrimSpace(line)
}

// labelled joins an error's type and its text, either of which may be missing.
func labelled(label, detail string) string {
	if label == "" || detail == "" {
		return label + detail
	}
	return label + ": " + detail
}
