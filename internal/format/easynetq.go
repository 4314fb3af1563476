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
	Queue, Exchange, RoutingKey, Exception, DateTime string
	Message                                          *string
	BasicProperties                                  struct {
		ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration string
		MessageID, Type, UserID, AppID, ClusterID                        string
		DeliveryMode, Priority                                           uint8
		Timestamp                                                        uint64
		Headers                                                          wire.Table
	}
}

const easyNetQType = "EasyNetQ.SystemMessages.Error"

func unwrapEasyNetQ(body []byte) (*unwrapped, bool) {
	var e easyNetQError
	if json.Unmarshal(body, &e) != nil || e.Message == nil || len(e.RoutingKey) > wire.MaxName {
		return nil, false
	}
	u := &unwrapped{format: EasyNetQ, queue: e.Queue, exchange: e.Exchange, key: e.RoutingKey, reason: firstLine(e.Exception), changes: []Change{
		{"body", "EasyNetQ error", "the message inside", "The failed message is unwrapped, with its own properties and headers."},
	}}
	if e.Queue == "" && e.Exchange == "" {
		u.queue = e.RoutingKey
	}
	u.at, _ = time.Parse(time.RFC3339, e.DateTime) // Anything else says nothing.
	p := &e.BasicProperties
	headers, err := easyNetQTable(p.Headers)
	if err != nil {
		return nil, false
	}
	u.properties = wire.Properties{
		ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, Headers: headers, DeliveryMode: p.DeliveryMode,
		Priority: p.Priority, CorrelationID: p.CorrelationID, ReplyTo: p.ReplyTo, Expiration: milliseconds(p.Expiration),
		MessageID: p.MessageID, Timestamp: p.Timestamp, Type: p.Type, UserID: p.UserID, AppID: p.AppID, ClusterID: p.ClusterID,
	}
	var doubt string
	if u.body, doubt = easyNetQBody(*e.Message); doubt != "" {
		u.changes = append(u.changes, Change{"body", "text", "text", doubt})
	}
	_, err = u.properties.Append(nil)
	return u, err == nil
}

// easyNetQBody undoes the error serializer, and says why the result may not be what was first published. Nothing says
// whether the serializer was the default one (UTF-8) or base64, but no JSON object or array is valid base64.
func easyNetQBody(stored string) (body []byte, doubt string) {
	body = []byte(stored)
	decoded, err := base64.StdEncoding.Strict().DecodeString(stored)
	switch {
	case err == nil && json.Valid(decoded) && !json.Valid(body):
		body = decoded
	case err == nil && len(decoded) > 0:
		doubt = "It is sent as the text that EasyNetQ stored. If the base64 error serializer is on, edit the body first."
	case strings.ContainsRune(stored, utf8.RuneError):
		doubt = "EasyNetQ stored it as text, which seems to have damaged binary bytes."
	}
	return body, doubt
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
