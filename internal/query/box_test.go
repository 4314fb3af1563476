package query_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/wire"
)

// saturdayNight is 03:04 on 2 January 2027, in Oslo.
func saturdayNight(t testing.TB) time.Time {
	oslo, err := time.LoadLocation("Europe/Oslo")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2027, 1, 2, 3, 4, 0, 0, oslo)
}

func TestBox(t *testing.T) {
	for typed, want := range map[string]string{
		"\u200b order\u00a0 48213 ":                      "q=order&q=48213",
		`“card declined” State:DEAD queue: billing`:      "q=card declined&queue=billing&state=dead",
		`Body.customer.country:no header.x-a:"b c"`:      "where=body.customer.country~no&where=header.x-a~b c",
		`"order":48213 http://a/b messageId:urn:a:1`:     `message_id=urn:a:1&q="order":48213&q=http://a/b`,
		`Parcel: #7? "#8?" #9?`:                          "key=parcel:7&q=#8?&q=9",
		"since:15 minutes ago 48213":                     "q=48213&since=15 minutes ago",
		"since:last hour until:now":                      "since=last hour&until=now",
		"since:23:30 until:2:30 AM":                      "since=2027-01-01T23:30:00+01:00&until=2027-01-02T02:30:00+01:00",
		"since:yesterday at 9pm until:Friday":            "since=2027-01-01T21:00:00+01:00&until=2027-01-01T23:59:59.999999+01:00",
		"since:24 Dec until:Jan 1, 2027 14:30 UTC lamp":  "q=lamp&since=2026-12-24T00:00:00+01:00&until=2027-01-01T14:30:00Z",
		"since:2026-07-01T08:00:05 until:13/12/2026 1am": "since=2026-07-01T08:00:05+02:00&until=2026-12-13T01:00:00+01:00",
		"since:2027-01-02 03:00 +0200":                   "since=2027-01-02T03:00:00+02:00",
		"since:2026-12-24 14:30:00.123456+01 lamp":       "q=lamp&since=2026-12-24T14:30:00.123456+01:00",
	} {
		conditions, err := query.ParseBox(typed, saturdayNight(t), []string{"parcel"})
		if got, _ := url.QueryUnescape(conditions.Encode()); err != nil || got != want {
			t.Errorf("%q gave %s, %v", typed, got, err)
		}
	}
	for typed, words := range map[string]string{
		"since:01/02/2026 14:00": "1 Feb 2026 or 2 Jan 2026", "since:2026-10-25 02:30": "clocks went back",
		"since:2026-12-24 14:30 EST": "part of the time", "since:2026-12-24 25:00": "part of the time", "since:yesterday at 9:99": "part of the time",
		"since:2026-03-29 02:30": "clocks went forward",
		"since:25:00":            "not a time", "since:31 Feb": "not a time", "until:soon": "not a time", "queue:": "needs a value",
	} {
		if conditions, err := query.ParseBox(typed, saturdayNight(t), []string{"parcel"}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, %v", typed, conditions, err)
		}
	}
}

func FuzzBox(f *testing.F) {
	f.Add(`since:2 Jan 9pm "a b" "state:dead" c"d`)
	f.Fuzz(func(t *testing.T, typed string) {
		conditions, _ := query.ParseBox(typed, saturdayNight(t), []string{"parcel"})
		texts := slices.DeleteFunc(conditions["q"], func(text string) bool {
			return text == "" || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
		})
		if again, err := query.ParseBox(query.BoxText(texts, []string{"parcel"}), saturdayNight(t), []string{"parcel"}); err != nil || !slices.Equal(again["q"], texts) {
			t.Errorf("%q came back as %v, %v", texts, again, err)
		}
	})
}

func TestLinks(t *testing.T) {
	item := &ledger.Item{Message: message.Message{Envelope: message.Envelope{At: message.InstantOf(saturdayNight(t)), MessageID: "a b&c"}}}
	item.Summary = item.Message.Summary()
	properties, err := wire.Properties{Headers: wire.Table{{Key: "traceparent", Value: wire.String("00-4bf9-00f0-01")}}}.Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]string{
		`/?q={"id":"{message_id}"}&from={from}`: `/?q={"id":"a%20b%26c"}&from=2027-01-02T01%3A59%3A00Z`,
		"/{trace_id}/{body.order}":              "/4bf9/7", "/{correlation_id}": "", "/{body.pin}": "",
	} {
		links, err := query.ParseLinks([]string{" Logs = https://logs.example.com" + address})
		if err != nil {
			t.Fatal(err)
		}
		got, complete := links[0].For(item, message.Content{Properties: properties, Body: []byte(`{"order":7,"pin":1}`)}, query.Masks{})
		if complete != (want != "") || complete && got != "https://logs.example.com"+want {
			t.Errorf("%s gave %s, %v", address, got, complete)
		}
	}
	for _, text := range []string{"https://a/?q={id}", "a=javascript:x", "a=https://{queue}/", "a=https://b{queue}", "a=https://b/{messageid}"} {
		if _, err := query.ParseLinks([]string{text}); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
