package format

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// sneakersError is the record that the Maxretry handler makes when it gives up. From version 2.12 it is in the header
// retry_info, beside the failed message's body. Before that it was the body, and held that one as Payload.
type sneakersError struct {
	Error        json.RawMessage
	ErrorClass   string `json:"error_class"`
	ErrorMessage string `json:"error_message"`
	Attempts     int    `json:"num_attempts"`
	FailedAt     string `json:"failed_at"`
	Payload      *string
	Properties   *struct {
		ContentType     string `json:"content_type"`
		ContentEncoding string `json:"content_encoding"`
		DeliveryMode    uint8  `json:"delivery_mode"`
		CorrelationID   string `json:"correlation_id"`
		ReplyTo         string `json:"reply_to"`
		MessageID       string `json:"message_id"`
		UserID          string `json:"user_id"`
		AppID           string `json:"app_id"`

		Expiration, Timestamp, Type string
		Priority                    uint8
		Headers                     wire.Table
	}
}

// parseSneakers reports false unless record is one, or a list of them, whose first is the newest.
func parseSneakers(record []byte) (e sneakersError, ok bool) {
	var list []json.RawMessage
	if json.Unmarshal(record, &list) == nil && len(list) > 0 {
		record = list[0]
	}
	return e, json.Unmarshal(record, &e) == nil && e.Attempts > 0 && e.FailedAt != "" && e.Error != nil
}

func unwrapSneakers(letter *Letter) (*unwrapped, bool) {
	u := &unwrapped{format: Sneakers, properties: letter.Properties, body: letter.Body, key: letter.RoutingKey, exchange: letter.Exchange}
	record, inHeader := letter.Properties.Headers.Get("retry_info").Text()
	if !inHeader {
		record = string(letter.Body)
	}
	e, ok := parseSneakers([]byte(record))
	switch {
	case !ok:
		return nil, false
	case inHeader:
		u.properties.Headers = u.properties.Headers.Without("retry_info")
		u.changes = []Change{{"retry_info", clip(record, maxShown), "", whyFramework}}
	case e.Payload == nil:
		return nil, false
	default:
		var err error
		if u.body, err = base64.StdEncoding.DecodeString(*e.Payload); err != nil {
			return nil, false
		}
		u.changes = []Change{{"body", "Sneakers error", "the message inside", "The failed message is unwrapped."}}
	}
	if p := e.Properties; p != nil {
		u.properties = wire.Properties{
			ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, Headers: p.Headers, DeliveryMode: p.DeliveryMode,
			Priority: p.Priority, CorrelationID: p.CorrelationID, ReplyTo: p.ReplyTo, Expiration: p.Expiration,
			MessageID: p.MessageID, Timestamp: rubyTime(p.Timestamp), Type: p.Type, UserID: p.UserID, AppID: p.AppID,
		}
		u.changes = append(u.changes, Change{"properties", "the error's", "the failed message's",
			"Sneakers kept them as JSON, so a header that was a time or bytes is now text."})
	} else {
		u.changes = append(u.changes, Change{"properties", "the error's", "the error's", "Sneakers did not keep the failed message's own properties and headers."})
	}

	// An error exchange may be shared, so the worker's own rejections say more than its name does.
	retries := Death{Exchange: u.exchange, RoutingKey: u.key}
	if readXDeath(&Letter{Properties: u.properties}, &retries); retries.AfterRejection {
		u.queue, u.exchange = retries.Queue, retries.Exchange
	} else if queue, ok := strings.CutSuffix(cmp.Or(letter.Source, letter.Exchange), "-error"); ok {
		u.queue = queue
	}
	if u.reason = labelled(e.ErrorClass, e.ErrorMessage); u.reason == "" {
		_ = json.Unmarshal(e.Error, &u.reason) // If it is not text, there is no cause.
	}
	u.at = time.Unix(int64(rubyTime(e.FailedAt)), 0)
	if u.reason == "reject" {
		u.reason = ReasonRejected
	}
	_, err := u.properties.Append(nil)
	return u, err == nil
}

func maybeSneakers(p *wire.Properties, body []byte) bool {
	return p.Headers.Has("retry_info") || bytes.HasPrefix(body, []byte(`{"error":`)) && bytes.Contains(body, []byte(`"num_attempts":`))
}

// rubyTime reads a time as Ruby writes it in JSON, with or without Rails. It is 0 for anything else.
func rubyTime(text string) uint64 {
	for _, layout := range []string{"2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 UTC", time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return uint64(max(t.Unix(), 0))
		}
	}
	return 0
}
