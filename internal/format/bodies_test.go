package format_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/wire"
)

// bodySample is a model-written letter of a framework that keeps its record in the body, or wraps the message.
type bodySample struct {
	name, source, key, properties, body string
	// want is as in sample, and then the type and the id. The replay has sentProperties and sentBody.
	want, sentProperties, sentBody string
}

func (s bodySample) letter() format.Letter {
	letter := format.Letter{Source: s.source, Exchange: s.source, RoutingKey: s.key, Body: []byte(s.body)}
	if err := json.Unmarshal([]byte(s.properties), &letter.Properties); err != nil {
		panic(err)
	}
	return letter
}

func php(text string) string { return fmt.Sprintf(`s:%d:"%s";`, len(text), text) }

// stamp takes two positions, and one more for each property.
func stamp(name string, properties ...string) string {
	class := `Symfony\Component\Messenger\Stamp\` + name
	text := fmt.Sprintf(`%sa:1:{i:0;O:%d:"%s":%d:{`, php(class), len(class), class, len(properties)/2)
	for i := 0; i < len(properties); i += 2 {
		text += php("\x00"+class+"\x00"+properties[i]) + properties[i+1]
	}
	return text + "}}"
}

func envelope(message string, stamps ...string) string {
	const class = `Symfony\Component\Messenger\Envelope`
	text := fmt.Sprintf(`O:36:"%s":2:{%sa:%d:{%s}%s%s}`, class, php("\x00"+class+"\x00stamps"), len(stamps), strings.Join(stamps, ""),
		php("\x00"+class+"\x00message"), message)
	return strings.NewReplacer("\x00", `\0`, `\`, `\\`, `"`, `\"`, `'`, `\'`).Replace(text)
}

func bodySamples() []bodySample {
	rejected := `"x-death":[` + death("work", "rejected", "", "work") + `]`
	quote := func(text string) string { quoted, _ := json.Marshal(text); return string(quoted) }

	charge := func(payee string) string {
		return `O:6:"Charge":2:{s:5:"payer";O:5:"Party":1:{s:1:"n";` + php("O'N;}") + `}s:5:"payee";` + payee + `}`
	}
	failure := stamp("ErrorDetailsStamp", "exceptionClass", php("Declined"), "exceptionMessage", php("no funds"))
	handled, gaveUp := stamp("HandledStamp", "handlerName", php("mail")), stamp("SentToFailureTransportStamp", "originalReceiverName", php("async"))
	failed := func(payee string) string {
		return envelope(charge(payee), failure, handled, gaveUp, stamp("RedeliveryStamp", "retryCount", "i:0;"))
	}
	const symfony, header = "Symfony Messenger|work||work|Declined: no funds|gave up|Charge|", `"X-Message-Stamp-Symfony\\Component\\Messenger\\Stamp\\`

	task := func(options, at string) string {
		return `{"queue_name": "work", "actor_name": "charge", "args": [1.10, "\u00c5"], "kwargs": {}, "options": {` + options + `}, "message_id": "m", "message_timestamp": ` + at + `}`
	}
	const reordered = `"actor_name":"charge","args":[],"kwargs":{},"message_id":"m","options":{},"queue_name":"work","message_timestamp":`
	const traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nKeyError: 1\n\nDuring handling of the above exception, another exception occurred:\n\n" +
		"Traceback (most recent call last):\n  File \"a.py\", line 3\nValueError: no funds\nfor this card\n"
	job := func(until string) string {
		return `{"uuid":"u","displayName":"App\\Jobs\\Charge","job":"Illuminate\\Queue\\CallQueuedHandler@call","retryUntil":` + until + `,"data":{"command":"a\/b"}}`
	}
	record := `{"error":"no funds","num_attempts":6,"failed_at":"2027-01-02T03:04:05Z","error_class":"Declined","error_message":"no funds","properties":` +
		`{"content_type":"application/json","delivery_mode":2,"message_id":"m","type":"charge","timestamp":"2027-01-02 04:04:05 +0100","headers":{"tenant":"acme",` +
		`"x-death":[` + death("work-retry", "expired", "work-retry", "k") + `,` + death("work", "rejected", "sneakers", "k") + `]}}}`
	const restored = `{"content_type":"application/json","delivery_mode":2,"message_id":"m",` +
		`"timestamp":{"type":"timestamp","value":"2027-01-02T03:04:05Z"},"type":"charge","headers":{"tenant":"acme"}}`
	const mt = `{"content_type":"application/vnd.masstransit+json"`

	return []bodySample{
		{"Symfony, with a reference", "failed", "work", `{}`, failed("r:17;"), symfony, `{}`, envelope(charge("r:7;"), handled)},
		{"Symfony in base64", "failed", "work", `{}`, base64.StdEncoding.EncodeToString([]byte(failed(php("\xff")))), symfony,
			`{}`, base64.StdEncoding.EncodeToString([]byte(envelope(charge(php("\xff")), handled)))},
		{"Symfony, with a reference into a stamp", "failed", "work", `{}`, failed("r:4;"), symfony, `{}`, failed("r:4;")},
		{"Symfony, with a reference that is hidden", "failed", "work", `{}`, failed(`C:1:"A":5:{r:17;}`), symfony, `{}`, failed(`C:1:"A":5:{r:17;}`)},
		{"Symfony, signed", "failed", "work", `{"headers":{"Body-Sign":"s"}}`, failed("N;"), symfony, `{"headers":{"Body-Sign":"s"}}`, failed("N;")},
		{"Symfony, cut short", "failed", "work", `{}`, failed("N;")[:200], "Symfony Messenger||failed|work|no cause given|||", `{}`, failed("N;")[:200]},
		{"Symfony, dead-lettered on from the failure transport", "old", "old", `{"headers":{"x-death":[` + death("failed", "expired", "failed", "work") + `]}}`, failed("N;"),
			"Symfony Messenger||old|old|Declined: no funds|gave up|Charge|", `{}`, envelope(charge("N;"), handled)},
		{"Symfony, rejected after a retry", "dlq", "k", `{"headers":{` + rejected + `}}`, envelope(charge("N;"), failure, stamp("RedeliveryStamp", "retryCount", "i:3;")),
			"Symfony Messenger|work||work|Declined: no funds|rejection|Charge|", `{}`, envelope(charge("N;"))},
		{"Symfony Serializer", "failed", "work", `{"headers":{"type":"Charge",` +
			header + `ErrorDetailsStamp":` + quote(`[{"exceptionClass":"Old"},{"exceptionClass":"Declined","exceptionMessage":"no funds"}]`) + `,` +
			header + `RedeliveryStamp":` + quote(`[{"retryCount":3},{"retryCount":0}]`) + `,` + header + `BusNameStamp":"[]",` +
			header + `SentToFailureTransportStamp":` + quote(`[{"originalReceiverName":"async"}]`) + `}}`, `{}`,
			symfony, `{"headers":{"type":"Charge",` + header + `BusNameStamp":"[]"}}`, `{}`},

		{"Dramatiq", "work.XQ", "work.XQ", `{"headers":{` + rejected + `}}`, task(`"retries": 20, "max_age": 5, "traceback": `+quote(traceback), "1500000000000"),
			"Dramatiq|work||work|ValueError: no funds\nfor this card|rejection|charge|m", `{}`, task(` "max_age": 5`, "NOW")},
		{"Dramatiq, never retried, without x-death", "work.XQ", "work.XQ", `{}`, task(``, "1"), "Dramatiq|work||work|no cause given||charge|m", `{}`, task(``, "NOW")},
		{"Dramatiq, in another order and indented", "work.XQ", "work.XQ", `{}`, " {\n\t" + reordered + `1}`, "Dramatiq|work||work|no cause given||charge|m", `{}`, "{\n\t" + reordered + `NOW}`},
		{"a body that only resembles Dramatiq's", "dlq", "k", `{}`, `{"message_timestamp":1}`, "||dlq|k|no cause given|||", `{}`, `{"message_timestamp":1}`},

		{"Laravel past its deadline", "work.failed", "work.failed", `{"headers":{"laravel":{"attempts":2},` + rejected + `}}`, job("1500000000"),
			`Laravel|work||work|rejected|rejection|App\Jobs\Charge|u`, `{"headers":{"laravel":{"attempts":0}}}`, job("null")},
		{"Laravel before its deadline", "work.failed", "work.failed", `{"headers":{"laravel":{"attempts":0},` + rejected + `}}`, job("99999999999"),
			`Laravel|work||work|rejected|rejection|App\Jobs\Charge|u`, `{"headers":{"laravel":{"attempts":0}}}`, job("99999999999")},

		{"Sneakers, with a shared error exchange", "shop-error", "k", `{"headers":{"retry_info":` + quote(record) + `}}`, `{"id":7}`,
			"Sneakers|work|sneakers|k|Declined: no funds|gave up|charge|m", restored, `{"id":7}`},
		{"Sneakers, failed before", "work-error", "k", `{"headers":{"retry_info":` + quote(`[`+record+`,["error","older"]]`) + `}}`, `{"id":7}`,
			"Sneakers|work|sneakers|k|Declined: no funds|gave up|charge|m", restored, `{"id":7}`},
		{"Sneakers before 2.12", "work-error", "k", `{}`, `{"error":"reject","num_attempts":6,"failed_at":"t","payload":"eyJpZCI6\nN30=\n"}`,
			"Sneakers|work|work-error|k|rejected|gave up||", `{}`, `{"id":7}`},
		{"a retry_info that is not Sneakers'", "work-error", "k", `{"headers":{"retry_info":"{}"}}`, `a`, "||work-error|k|no cause given|||", `{"headers":{"retry_info":"{}"}}`, `a`},

		{"MassTransit's envelope", "work_error", "", mt + `,"headers":{"MT-Reason":"fault","MT-Fault-Message":"slow","MT-Redelivery-Count":3}}`,
			"{\n \"message\": {\"a\": 1.0},\n \"headers\": {\"tenant\": \"acme\", \"MT-Redelivery-Count\": 3}}", "MassTransit|work|work||slow|gave up||",
			mt + `}`, "{\n \"message\": {\"a\": 1.0},\n \"headers\": {\"tenant\": \"acme\"}}"},
	}
}

func TestRecordsInBodies(t *testing.T) {
	for _, s := range bodySamples() {
		t.Run(s.name, func(t *testing.T) {
			letter, started := s.letter(), time.Now().UnixMilli()
			d := format.Read(letter)
			if got := describe(d) + "|" + d.Type + "|" + d.MessageID; got != s.want {
				t.Errorf("read %s\nwant %s", got, s.want)
			}
			r := format.ForReplay(s.key, letter.Properties, letter.Body, "ops")
			body := regexp.MustCompile(`\d{13}`).ReplaceAllStringFunc(string(r.Body), func(digits string) string {
				if at, _ := strconv.ParseInt(digits, 10, 64); at >= started {
					return "NOW"
				}
				return digits
			})
			if body != s.sentBody {
				t.Errorf("replayed %s\nwant     %s", body, s.sentBody)
			}
			if len(r.Properties.Headers) == 0 {
				r.Properties.Headers, r.Properties.Zero = nil, 0
			}
			if got, _ := json.Marshal(r.Properties); string(got) != s.sentProperties {
				t.Errorf("replayed with %s\nwant          %s", got, s.sentProperties)
			}
			if warned := strings.Contains(s.body, "FailureTransport") && d.GaveUp; changed(r, "body") != (s.body != s.sentBody || warned) {
				t.Errorf("the changes are %v", r.Changes)
			}
			if !bytes.Equal(format.Stable(&r.Properties, r.Body), d.Stable) || string(letter.Body) != s.body {
				t.Errorf("the replay is not the same message as %s, or the caller's body was changed", d.Stable)
			}
		})
	}
}

func TestWolverinesInboxIsWarnedOf(t *testing.T) {
	r := format.ForReplay("k", wire.Properties{MessageID: "m", Headers: table(`{"wolverine-protocol-version":"1.0"}`)}, nil, "ops")
	if len(r.Changes) != 1 || !strings.Contains(r.Changes[0].Why, "durable inbox") || r.Properties.MessageID != "m" {
		t.Errorf("replayed %+v", r)
	}
}

// FuzzEnvelope reaches the PHP scanner more often than FuzzLetter does, since every input gets past the first check.
func FuzzEnvelope(f *testing.F) {
	f.Add(`O:1:"A":2:{s:1:"a";a:1:{i:0;E:3:"A:b";}s:1:"b";R:6;}`, `d:0.5;`)
	f.Add(`C:1:"A":2:{N;}`, `r:2;`)
	f.Fuzz(func(t *testing.T, message, detail string) {
		body := []byte(envelope(message, stamp("ErrorDetailsStamp", "exceptionClass", detail), stamp("BusNameStamp")))
		first := format.ForReplay("k", wire.Properties{}, body, "")
		if again := format.ForReplay("k", wire.Properties{}, first.Body, ""); !bytes.Equal(again.Body, first.Body) {
			t.Errorf("a second replay changes %q to %q", first.Body, again.Body)
		}
		if before, after := format.Read(format.Letter{Body: body}), format.Read(format.Letter{Body: first.Body}); before.Type != after.Type {
			t.Errorf("the replay of %q is a %q, and not a %q", body, after.Type, before.Type)
		}
	})
}
