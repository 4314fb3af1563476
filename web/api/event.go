package api

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// event is a message.Event with names for its numbers. Its texts are exact in an import, and plain elsewhere.
type event[Text ~string] struct {
	Kind    message.Kind `json:"kind"`
	At      time.Time    `json:"at"`
	Queue   Text         `json:"queue"`
	Attempt uint32       `json:"attempt,omitzero"`
	Actor   Text         `json:"actor,omitzero"`
	Reason  Text         `json:"reason,omitzero"`
	Flags   []string     `json:"flags,omitzero"`
	RetryAt time.Time    `json:"retry_at,omitzero"`
	Step    uint32       `json:"step,omitzero"`
	Job     uint64       `json:"job,omitzero,string"`
	// ImportedJob is a job of the ledger that the message was exported from.
	ImportedJob uint64 `json:"imported_job,omitzero,string"`
	Via         via    `json:"via,omitzero"`
	Target      Text   `json:"target,omitzero"`
	Source      Text   `json:"source,omitzero"`
	Repeats     uint32 `json:"repeats,omitzero"`
	// SourceKey and DiedAt are the routing key that a letter had in its Source, and when it says that it died.
	SourceKey *Text     `json:"source_routing_key,omitzero"`
	DiedAt    time.Time `json:"died_at,omitzero"`
	// Edited is for people. An import works it out from the event's copy.
	Edited bool `json:"edited,omitzero"`
}

func eventOf(e *message.Event) event[string] {
	shown := event[string]{
		Kind: e.Kind, At: e.At.Time(), Queue: e.Queue, Attempt: uint32(e.Attempt), Actor: e.Actor, Reason: e.Reason,
		RetryAt: e.RetryAt.Time(), Step: uint32(e.Step), Job: uint64(max(e.Action, 0)), ImportedJob: uint64(max(-e.Action, 0)),
		Via: via(e.Via), Target: e.Target, Source: e.Source, Repeats: uint32(e.Repeats), Edited: e.IsEdit(),
	}
	if e.Letter != nil {
		shown.SourceKey, shown.DiedAt = new(e.Letter.RoutingKey), e.Letter.DiedAt.Time()
	}
	for bit, name := range flagNames() {
		if e.Flags.Has(1 << bit) {
			shown.Flags = append(shown.Flags, name)
		}
	}
	return shown
}

// imported keeps the event's job as a negative action, so that it never counts towards a job of this ledger.
func (e *event[Text]) imported() (message.Event, error) {
	stored := message.Event{
		Kind: e.Kind, At: message.InstantOf(e.At), Queue: string(e.Queue), Attempt: int(e.Attempt), Actor: string(e.Actor),
		Reason: string(e.Reason), RetryAt: message.InstantOf(e.RetryAt), Step: int(e.Step),
		Action: -message.ActionID(min(max(e.Job, e.ImportedJob), 1<<62)),
		Via:    message.Via(e.Via), Target: string(e.Target), Source: string(e.Source), Repeats: int(e.Repeats),
	}
	if e.SourceKey != nil {
		stored.Letter = &message.Letter{RoutingKey: string(*e.SourceKey), DiedAt: message.InstantOf(e.DiedAt)}
		if err := wire.CheckName(`"source_routing_key"`, stored.Letter.RoutingKey); err != nil {
			return stored, err
		}
	}
	if e.Kind == 0 {
		return stored, errors.New(`an event needs a "kind"`)
	}
	names := flagNames()
	for _, name := range e.Flags {
		bit := slices.Index(names, name)
		if bit < 0 {
			return stored, fmt.Errorf("%.60q is not a flag", name)
		}
		stored.Flags |= 1 << bit
	}
	return stored, nil
}

// flagNames names every bit of message.Flags but Imported, so that an export cannot drop one.
func flagNames() []string {
	return []string{
		"no_confirm", "interrupted", "unrouted", "final", "custody", "after_rejection", "queue_unknown", "copied",
		"possible_duplicate", "reported", "rolled_back", "twin", "suspended", "bit_13", "superseded", "of_retry", "after_answer", "other_vhost", "unedited",
		"earlier_edit", "by_rule", "backlog", "rewritten",
	}
}

// via is a replay's route by name.
type via message.Via

func viaNames() []string { return []string{"leg", "exchange", "queue", "source"} }

func (v via) MarshalText() ([]byte, error) { return []byte(viaNames()[v]), nil }

func (v *via) UnmarshalText(text []byte) error {
	i := slices.Index(viaNames(), strings.ToLower(strings.TrimSpace(string(text))))
	if i < 0 {
		return fmt.Errorf("%.60q is not a route; use one of %s", text, strings.Join(viaNames(), ", "))
	}
	*v = via(i)
	return nil
}
