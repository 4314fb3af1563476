package format

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/wire"
)

// easyNetQError is the JSON that EasyNetQ wraps a failed message in.
type easyNetQError struct {
	Queue, Exchange, RoutingKey, Exception string
	Message                                *string
	BasicProperties                        struct {
		ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration string
		MessageID, Type, UserID, AppID, ClusterID                        string
		DeliveryMode, Priority                                           uint8
		Timestamp                                                        uint64
		Headers                                                          wire.Table
	}
}

// unwrapped is the message inside an EasyNetQ error.
type unwrapped struct {
	easyNetQError
	properties wire.Properties
	body       []byte
	// doubt says why the body may not be what was first published.
	doubt string
}

// unwrapEasyNetQ reports false for any other message, and for an error that it cannot rebuild in full.
func unwrapEasyNetQ(outer *wire.Properties, body []byte) (*unwrapped, bool) {
	if !strings.HasPrefix(outer.Type, "EasyNetQ.SystemMessages.Error") {
		return nil, false
	}
	u := new(unwrapped)
	if json.Unmarshal(body, &u.easyNetQError) != nil || u.Message == nil || len(u.RoutingKey) > wire.MaxName {
		return nil, false
	}
	p := &u.BasicProperties
	headers, err := easyNetQTable(p.Headers)
	if err != nil {
		return nil, false
	}
	u.properties = wire.Properties{
		ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, Headers: headers, DeliveryMode: p.DeliveryMode,
		Priority: p.Priority, CorrelationID: p.CorrelationID, ReplyTo: p.ReplyTo, Expiration: milliseconds(p.Expiration),
		MessageID: p.MessageID, Timestamp: p.Timestamp, Type: p.Type, UserID: p.UserID, AppID: p.AppID, ClusterID: p.ClusterID,
	}
	u.decodeBody()
	_, err = u.properties.Append(nil)
	return u, err == nil
}

// decodeBody undoes the error serializer. Nothing says whether that was the
// default one (UTF-8) or base64, but no JSON object or array is valid base64.
func (u *unwrapped) decodeBody() {
	u.body = []byte(*u.Message)
	decoded, err := base64.StdEncoding.Strict().DecodeString(*u.Message)
	switch {
	case err == nil && json.Valid(decoded) && !json.Valid(u.body):
		u.body = decoded
	case err == nil && len(decoded) > 0:
		u.doubt = "It is sent as the text that EasyNetQ stored. If the base64 error serializer is on, edit the body first."
	case strings.ContainsRune(*u.Message, utf8.RuneError):
		u.doubt = "EasyNetQ stored it as text, which seems to have damaged binary bytes."
	}
}

func (u *unwrapped) describe(death *Death) {
	death.Format, death.GaveUp, death.Wrapped = EasyNetQ, true, true
	death.Queue, death.Exchange, death.RoutingKey = u.Queue, u.Exchange, u.RoutingKey
	if u.Queue == "" && u.Exchange == "" {
		death.Queue = u.RoutingKey
	}
	death.Reason = firstLine(u.Exception)
}

func (u *unwrapped) replay() Replay {
	r := Replay{RoutingKey: u.RoutingKey, Properties: u.properties, Body: u.body}
	r.note("body", "EasyNetQ error", "the message inside", "The failed message is unwrapped, with its own properties and headers.")
	if u.doubt != "" {
		r.note("body", "text", "text", u.doubt)
	}
	return r
}

// milliseconds converts a .NET TimeSpan, [days.]hh:mm:ss[.fraction], and leaves anything else as it is.
func milliseconds(span string) string {
	parts := strings.Split(span, ":")
	if len(parts) != 3 {
		return span
	}
	days, hours, long := strings.Cut(parts[0], ".")
	if !long {
		days, hours = "0", parts[0]
	}
	wholeDays, dayErr := strconv.ParseUint(days, 10, 16)
	rest, err := time.ParseDuration(hours + "h" + parts[1] + "m" + parts[2] + "s")
	if dayErr != nil || err != nil {
		return span
	}
	return strconv.FormatInt((time.Duration(wholeDays)*24*time.Hour + rest).Milliseconds(), 10)
}
