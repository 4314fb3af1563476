package message

import (
	"cmp"
	"time"
)

// Event is one step in a message's life.
type Event struct {
	Kind Kind
	// Via is where a replay is sent.
	Via Via
	// Round is set by the ledger.
	Round Round
	Flags Flags
	// Sender is the node that makes a send which was claimed from the ledger.
	Sender Node
	// Node is the Tracker that saw the event, and Counter is the event's place among that node's. The ledger sets both.
	Node    Node
	Counter int64
	// Body is set on the events of a delivery that may have a copied id, until the ledger has settled that.
	Body BodySum
	// Version is that of the ledger when it took the event in.
	Version Version
	// At is by the node's own clock. It is shown and measured, and orders nothing.
	At Instant
	// Queue names the leg. It is empty for the publish itself; a replay and
	// the broker's answers to it name the leg that is replayed.
	Queue string
	// Attempt numbers a leg's sends from 1, and ties the broker's answer to its send.
	// On a consumer's event it names the send that was delivered, where that is known.
	Attempt int
	// Actor is the operator or the client involved.
	Actor string
	// Reason is an error, the broker's words or the operator's.
	Reason string
	// Unmasked is the error as it came, if Reason hides some of it. The ledger gives it out only to reveal it.
	Unmasked string
	// RetryAt, on a failed publish, is when schedule step Step (from 1) re-sends it.
	// On a rejection it is the end of the grace period, and Step is GraceStep.
	RetryAt Instant
	Step    int
	// Action is the operator's act that this event is part of.
	Action ActionID
	// Target is the queue that a replay is sent to when Via is ViaQueue, or where a consumer sent its retry.
	// On a dead letter whose queue is unknown, it is a queue that the letter suggests.
	Target string
	// Source is the queue that a dead letter was captured from.
	Source string
	// Repeats counts the identical later events that were folded into this one.
	Repeats int
	// Copy is set when the event saw, or made, its own route or content.
	Copy *Copy
	// Letter is set on a dead letter that was captured.
	Letter *Letter
}

// Letter is how a dead letter stood in the queue that it was captured from.
type Letter struct {
	// RoutingKey is the one that it had there, which a hand-back keeps.
	RoutingKey string
	// DiedAt is when it says that it died, if that was well before its capture.
	DiedAt Instant
	// Inherited is the count of the message that a rule replayed, if the letter comes from that and is not on its timeline.
	Inherited Retries
}

// Node numbers the Trackers that share a ledger. Zero is the ledger's writer: it makes every claim, and in a folder sees every event.
type Node uint32

// Round orders the events of different nodes, as far as the ledger knows their order. A round begins with its claims, if it has any.
type Round uint16

// Next stays at the last round.
func (r Round) Next() Round { return max(r, r+1) }

// Version counts a ledger's changes. It rises with each and never falls, whatever the clocks do.
// It keeps close to the time in microseconds, so the API can write it as a time.
type Version int64

// VersionOf reads a version that was written as a time; the zero time gives zero.
func VersionOf(t time.Time) Version { return Version(InstantOf(t)) }

// Time writes the version as a time.
func (v Version) Time() time.Time { return Instant(v).Time() }

// GraceStep is the Step of a rejected leg that waits to be called dead.
const GraceStep = 0

// ActionID identifies an operator's act, and the job that carries it out.
type ActionID int64

// Flags qualify an event. Their values are stored in ledgers: append only.
type Flags uint32

const (
	// NoConfirm marks a send whose publisher asks for no answer.
	NoConfirm Flags = 1 << iota
	// Interrupted marks a publish lost with its channel or process. It is sent
	// again as soon as possible and uses up no retry.
	Interrupted
	// Unrouted marks a return that need not be a failure: the publisher had not
	// set mandatory, or the exchange delays its messages.
	Unrouted
	// Final marks a rejection after which the message will not come back.
	Final
	// Custody marks a final rejection after which the ledger may have the only copy.
	Custody
	// AfterRejection marks a dead letter that the broker made from a rejection.
	AfterRejection
	// QueueUnknown marks a dead letter that does not say where it failed. Its Queue is its Source.
	QueueUnknown
	// Copied marks a dead letter whose original is still in its Source.
	Copied
	// PossibleDuplicate marks a dead letter that may be one already captured.
	PossibleDuplicate
	// Reported marks a rejection that an application reported. It supplies a reason and changes no state.
	Reported
	// RolledBack marks a lost publish that its publisher withdrew by not committing.
	RolledBack
	// Republished marks the ack of a later, identical publish, which heals this one.
	Republished
	// Suspended marks, as lost, an unfinished send in a restored backup. It may have gone since, so a person decides.
	Suspended
	// Late marks a delivery that waited for a slow client before the wire tap saw it.
	// The broker may have taken it back since, and given it to another consumer.
	Late
	// Superseded marks the answer to a delivery that its consumer has published again, and a dead letter of a
	// failure that another letter or attempt stands for.
	Superseded
	// OfRetry marks the broker's refusal of a copy that a consumer published, to retry the message or to give up on it.
	OfRetry
	// AfterAnswer marks a retry whose consumer had already acked or rejected the delivery.
	AfterAnswer
	// OtherVHost marks a dead letter that a shovel or federation took out of its vhost. The message is in that
	// vhost if its queue is known, and otherwise in that of its Source.
	OtherVHost
	// Unedited marks a replay whose Copy is what the leg had before an edit.
	Unedited
	// EarlierEdit marks a replay whose Copy stems from an edit that an earlier replay brought.
	EarlierEdit
	// ByRule marks a replay that a retry rule made.
	ByRule
	// Backlog marks a dead letter that was already waiting when its capture connected.
	Backlog
	// Rewritten marks a consumer's retry, or its publish to an error queue, that changed the body.
	Rewritten
	// Imported marks an event that came from a file. It is true of this ledger alone, so an export leaves it out.
	Imported
)

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// Via is a replay's route. Its numbers are stored in ledgers: append only.
type Via uint8

const (
	// ViaLeg reaches only the queue that failed. A failed publish has no queue,
	// and goes to its original exchange.
	ViaLeg Via = iota
	// ViaExchange goes to the original exchange, and so to every queue bound to it.
	ViaExchange
	// ViaQueue reaches only the queue named by Target.
	ViaQueue
	// ViaSource hands a dead letter back, unchanged, to the queue that it was captured from.
	ViaSource
)

// HasError reports whether Reason came from an application or the broker. An operator's reason is their own words.
func (e *Event) HasError() bool {
	return e.Reason != "" && e.Kind != Replayed && e.Kind != Killed && e.Kind != Restored
}

// ErrorText is the error as it came, where the event has that, and otherwise its Reason.
func (e *Event) ErrorText() string { return cmp.Or(e.Unmasked, e.Reason) }

// IsHandBack reports whether the event returns a dead letter to the queue that it was captured from.
func (e *Event) IsHandBack() bool { return e.Kind == Replayed && e.Via == ViaSource }

// Headline is the line of an error that names the fault.
func Headline(reason string) string { return headline(reason) }
