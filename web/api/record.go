package api

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// record is one line of an export: everything that a ledger knows of a message. appendLine writes it.
type record struct {
	ID message.ID `json:"id"`
	// State is for people. An import works it out from the events.
	State         message.State `json:"state,omitzero"`
	At            time.Time     `json:"at"`
	VHost         exactText     `json:"vhost"`
	MessageID     exactText     `json:"message_id"`
	CorrelationID exactText     `json:"correlation_id,omitzero"`
	Type          exactText     `json:"type,omitzero"`
	Parent        message.ID    `json:"parent,omitzero"`
	Continues     bool          `json:"continues,omitzero"`
	Accepted      bool          `json:"accepted,omitzero"`
	recordedCopy
	Events []recordedEvent `json:"events"`
	// Error is the only member of the last line of an export that failed.
	Error string `json:"error,omitzero"`
}

type recordedEvent struct {
	event[exactText]
	Copy *recordedCopy `json:"copy,omitzero"`
}

// recordedCopy is a route, with content unless none was stored.
type recordedCopy struct {
	Exchange   exactText        `json:"exchange"`
	RoutingKey exactText        `json:"routing_key"`
	Properties *wire.Properties `json:"properties,omitzero"`
	// RawProperties replaces Properties for bytes that cannot be read as such.
	RawProperties *[]byte `json:"properties_base64,omitzero"`
	body
	// SameBody, in an event, stands for the body of the message as first seen.
	SameBody bool `json:"same_body,omitzero"`
}

func (c *recordedCopy) route() message.Copy {
	return message.Copy{Exchange: string(c.Exchange), RoutingKey: string(c.RoutingKey)}
}

// content is nil if the copy has none.
func (c *recordedCopy) content(first *message.Content) (_ *message.Content, err error) {
	var content message.Content
	switch hasBody := c.body != (body{}); {
	case c.Properties == nil && c.RawProperties == nil && !hasBody && !c.SameBody:
		return nil, nil
	case (c.Properties == nil) == (c.RawProperties == nil):
		return nil, errors.New(`a body needs either "properties" or "properties_base64"`)
	case c.SameBody && (hasBody || first == nil):
		return nil, errors.New(`"same_body" needs the message to have a body, and the event to have none`)
	case c.SameBody:
		content.Body = first.Body
	default:
		if content.Body, err = c.bytes(); err != nil {
			return nil, err
		}
	}
	if c.RawProperties != nil {
		content.Properties = *c.RawProperties
	} else {
		content.Properties, err = c.Properties.Append(nil)
	}
	return &content, err
}

// exactText is a JSON string or, if it is not UTF-8, {"type":"string","base64":"…"}.
type exactText string

func (t *exactText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	var value wire.Value
	if err := value.UnmarshalJSON(data); err != nil {
		return err
	}
	text, isText := value.Text()
	if !isText && value.Type() != wire.TypeVoid {
		return errors.New("it must be a string")
	}
	*t = exactText(text)
	return nil
}
