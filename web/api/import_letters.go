package api

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/wire"
)

// gotMessage is a message from the management API's get, which both rabbitmqadmins call.
type gotMessage struct {
	Exchange   *string        `json:"exchange"`
	RoutingKey *string        `json:"routing_key"`
	Properties jsontext.Value `json:"properties"`
	Payload    *string        `json:"payload"`
	Size       *int           `json:"payload_bytes"`
	Encoding   string         `json:"payload_encoding"`
}

func (m *gotMessage) letter() (l ops.Letter, err error) {
	if m.Exchange == nil || m.RoutingKey == nil || m.Properties == nil || m.Payload == nil || m.Size == nil {
		return l, errors.New(`it needs "exchange", "routing_key", "properties", "payload" and "payload_bytes", as the management API gives them`)
	}
	l = ops.Letter{Exchange: *m.Exchange, RoutingKey: *m.RoutingKey, Body: []byte(*m.Payload)}
	if m.Encoding == "base64" {
		if l.Body, err = base64.StdEncoding.DecodeString(*m.Payload); err != nil {
			return l, fmt.Errorf(`its "payload" is not base64: %w`, err)
		}
	} else if m.Encoding != "string" {
		return l, fmt.Errorf(`its "payload_encoding" is %.20q, not "string" or "base64"`, m.Encoding)
	}
	if len(l.Body) < *m.Size {
		return l, fmt.Errorf(`its payload is truncated to %d of %d bytes; get it again as JSON, without "truncate"`, len(l.Body), *m.Size)
	} else if len(l.Body) > *m.Size {
		return l, fmt.Errorf("its payload has %d bytes where the broker had %d, so it was changed, perhaps by saving the file in another character set", len(l.Body), *m.Size)
	}
	// The API writes no properties as [].
	if m.Properties.Kind() == '[' && len(bytes.TrimSpace(m.Properties[1:])) == 1 {
		return l, nil
	}
	var properties map[string]jsontext.Value
	if json.Unmarshal(m.Properties, &properties) != nil {
		return l, errors.New(`"properties" must be an object`)
	}
	headers := properties["headers"]
	delete(properties, "headers")
	others, _ := json.Marshal(properties) // It has just been read.
	if err := l.Properties.UnmarshalJSON(others); err != nil {
		return l, err
	}
	l.Properties.Headers, err = plainHeaders(headers)
	return l, err
}

// rabtapMessage is what `rabtap sub --format json` writes.
type rabtapMessage struct {
	Headers, Body                                                               jsontext.Value
	ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration, MessageID string
	Type, UserID, AppID, Exchange, RoutingKey                                   string
	DeliveryMode, Priority                                                      uint8
	Timestamp                                                                   time.Time
}

func (m *rabtapMessage) letter() (l ops.Letter, err error) {
	l = ops.Letter{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: wire.Properties{
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, DeliveryMode: m.DeliveryMode, Priority: m.Priority, CorrelationID: m.CorrelationID,
		ReplyTo: m.ReplyTo, Expiration: m.Expiration, MessageID: m.MessageID, Timestamp: uint64(max(m.Timestamp.Unix(), 0)), Type: m.Type, UserID: m.UserID, AppID: m.AppID,
	}}
	if m.Exchange == "amq.rabbitmq.trace" {
		return l, errors.New("it is the firehose's trace of a message, not a dead letter")
	} else if m.Body == nil || json.Unmarshal(m.Body, &l.Body) != nil {
		return l, errors.New(`it needs its "Body" in base64; save it with rabtap's --format json`)
	}
	l.Properties.Headers, err = plainHeaders(m.Headers)
	return l, err
}

// plainHeaders reads headers that have no types. Tracker's own reader would take {"type":"int8","value":1} for a typed value.
func plainHeaders(object jsontext.Value) (wire.Table, error) {
	if object == nil {
		return nil, nil
	}
	value, err := plainValue(jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true)))
	table, isTable := value.Table()
	if elements, isArray := value.Array(); err == nil && !isTable && value.Type() != wire.TypeVoid && (!isArray || len(elements) > 0) {
		err = errors.New("its headers must be an object")
	}
	return table, err
}

func plainValue(decoder *jsontext.Decoder) (value wire.Value, err error) {
	token, err := decoder.ReadToken()
	kind := token.Kind()
	switch {
	case err != nil:
		return value, err
	case decoder.StackDepth() > wire.MaxDepth:
		return value, errors.New("its headers are nested too deeply")
	case kind == '"':
		// This is how the management API writes other bytes.
		if encoded, marked := strings.CutPrefix(token.String(), "Not UTF-8, base64 is: "); marked {
			if data, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				return wire.Bytes(data), nil
			}
		}
		return wire.String(token.String()), nil
	case kind != '{' && kind != '[':
		err = value.UnmarshalJSON([]byte(token.String()))
		return value, err
	}
	var table wire.Table
	var values []wire.Value
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		var name string
		if kind == '{' {
			if token, err = decoder.ReadToken(); err != nil {
				return value, err
			}
			name = token.String()
		}
		if value, err = plainValue(decoder); err != nil {
			return value, err
		}
		table, values = append(table, wire.Field{Key: name, Value: value}), append(values, value)
	}
	if _, err := decoder.ReadToken(); err != nil {
		return value, err
	} else if kind == '{' {
		return wire.TableValue(table)
	}
	return wire.ArrayValue(values...)
}
