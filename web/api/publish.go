package api

import (
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	// maxContentRequest has room for a body of 16 MiB in base64, which is the most that RabbitMQ 4 takes by default.
	maxContentRequest = 32 << 20
	maxPublished      = 10_000
)

// body is a message's bytes, as text or in base64.
type body struct {
	Text   *bodyText `json:"body,omitzero"`
	Base64 *[]byte   `json:"body_base64,omitzero"`
}

// bodyText is a JSON string that is read straight into bytes. By way of a Go string, a large body would be copied twice more.
type bodyText []byte

// MarshalText implements encoding.TextMarshaler.
func (t bodyText) MarshalText() ([]byte, error) { return t, nil }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *bodyText) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	} else if value.Kind() != '"' {
		return &json.SemanticError{GoType: reflect.TypeFor[string]()}
	}
	*t, err = jsontext.AppendUnquote(nil, value)
	return err
}

func (b body) bytes() ([]byte, error) {
	switch {
	case b.Text != nil && b.Base64 != nil:
		return nil, errors.New(`give "body" or "body_base64", not both`)
	case b.Text != nil:
		return *b.Text, nil
	case b.Base64 != nil:
		return *b.Base64, nil
	default:
		return nil, errors.New(`give "body" or "body_base64"; for an empty message, "body":""`)
	}
}

type outgoing struct {
	VHost      string `json:"vhost"`
	Exchange   string `json:"exchange"`
	RoutingKey string `json:"routing_key"`
	body
	// Properties takes the other members, which must be AMQP properties.
	Properties jsontext.Value `json:",inline"`
}

type publishRequest struct {
	Messages []outgoing `json:"messages"`
}

type published struct {
	IDs []message.ID `json:"ids"`
}

func (o *outgoing) forTap() (m publisher.Outgoing, err error) {
	m = publisher.Outgoing{VHost: o.VHost, Exchange: o.Exchange, RoutingKey: o.RoutingKey}
	if len(o.Properties) > 0 {
		if err := m.Properties.UnmarshalJSON(o.Properties); err != nil {
			return m, err
		}
	}
	if o.Exchange == "" && o.RoutingKey == "" {
		return m, errors.New(`give an "exchange", or a queue's name as the "routing_key"`)
	}
	m.Body, err = o.bytes()
	return m, err
}

func (a *API) publish(c call) error {
	asked, err := readBody[publishRequest](c)
	if err != nil {
		return err
	}
	if count := len(asked.Messages); count == 0 || count > maxPublished {
		return refusal.Invalidf(`"messages" must hold from 1 to %d messages, not %d`, maxPublished, count)
	}
	messages := make([]publisher.Outgoing, len(asked.Messages))
	for i := range messages {
		if messages[i], err = asked.Messages[i].forTap(); err != nil {
			return ops.RefuseMessage(i, err)
		}
	}
	ids, err := a.ops.Publish(c.ctx, c.by, c.Request().Header.Get("Idempotency-Key"), messages)
	if err != nil {
		return err
	}
	return answer(c, published{ids})
}
