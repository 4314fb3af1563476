package message_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/message"
)

// faults gives, for each cause, reasons that must all have it. The causes differ, so the faults stay apart.
func faults() map[string][]string {
	return map[string][]string{
		"":                                         {"", " \n"},
		"rejected":                                 {"rejected", "  rejected\r\n  at Handler.run(Handler.java:12)"},
		"order … not found":                        {"order 17 not found", "order ORD-2291 not found", "order 3f2b8c1e-aaaa-4bbb-8ccc-deadbeefcafe not found"},
		"balance is …":                             {"balance is -12.50", "balance is 1,200.00"},
		"timed out after …":                        {"timed out after 1.5s", "timed out after 200ms"},
		"expired at …":                             {"expired at 2027-01-02T03:04:05.123+01:00", "expired at 1/2/2027 3:04:05 AM +00:00", "expired at Sat, 02 Jan 2027 03:04:05"},
		"unknown items […]":                        {"unknown items [1, 2, 3]", "unknown items [77]"},
		"no mailbox for …":                         {"no mailbox for ann@example.com", "no mailbox for bo.b+x@example.org"},
		"user '…' isn't allowed":                   {"user 'ann' isn't allowed", "user 'Pat O'Neil' isn't allowed", "user '' isn't allowed"},
		`parsing "…": bad syntax`:                  {`parsing "abc": bad syntax`, `parsing "a \"b\" c": bad syntax`},
		"denied user=… status=LOCKED":              {"denied user=ann status=LOCKED", "denied user=bob status=LOCKED"},
		"denied user=… status=UNKNOWN":             {"denied user=ann status=UNKNOWN"},
		"dial tcp …: connection refused":           {"dial tcp 10.0.0.7:5432: connection refused", "dial tcp fe80::abcd:1: connection refused"},
		"GET …: HTTP 404":                          {"GET https://shop.example/orders/a?x=y: HTTP 404", "GET http://b.example/1: HTTP 404"},
		"GET …: HTTP 503":                          {"GET https://shop.example/orders/a: HTTP 503"},
		"HTTP/1.1 502 from /orders/…/items":        {"HTTP/1.1 502 from /orders/12/items", "HTTP/1.1 502 from /orders/a9/items"},
		"order …: 404 (Not Found)":                 {"order 503: 404 (Not Found)", "order 404: 404 (Not Found)"},
		"order …: 503 Service Unavailable":         {"order 12: 503 Service Unavailable"},
		"deadlock (SQLSTATE 40P01)":                {"deadlock (SQLSTATE 40P01)"},
		"ORA-00942: no table":                      {"ORA-00942: no table"},
		"KeyError: 'amount'":                       {"KeyError: 'amount'", "Traceback (most recent call last):\n  File \"a.py\", line 3\nKeyError: 'amount'\n"},
		"KeyError: 'customer_id'":                  {"KeyError: 'customer_id'"},
		`violates constraint "orders_pkey"`:        {`violates constraint "orders_pkey"`},
		"Key (email)=(…) exists":                   {"Key (email)=(a@b.example) exists", "Key (email)=(ann) exists"},
		"AmazonS3Exception: slow down":             {"AmazonS3Exception: slow down"},
		`said {"code":"card_declined","card":"…"}`: {`said {"code":"card_declined","card":"visa"}`, `said {"code":"card_declined","card":"amex"}`},
		`said {"code":"card_expired","card":"…"}`:  {`said {"code":"card_expired","card":"visa"}`},
		"订单…不存在":                                   {"订单123不存在", "订单9不存在"},
		"订单…已取消":                                   {"订单123已取消"},
		"bad \uFFFD byte":                          {"bad \xff byte", "bad\x00\xfe\u202ebyte"},
	}
}

func TestCauseGivesOneFaultOneGroup(t *testing.T) {
	for want, reasons := range faults() {
		for _, reason := range reasons {
			if got := message.Cause(reason); got != want {
				t.Errorf("Cause(%q) = %q, want %q", reason, got, want)
			}
		}
	}
}

func FuzzCause(f *testing.F) {
	for _, reasons := range faults() {
		f.Add(reasons[0])
	}
	f.Add(strings.Repeat("é", 5000))
	f.Add(strings.Repeat("' ", 5000))
	f.Fuzz(func(t *testing.T, reason string) {
		cause := message.Cause(reason)
		if !utf8.ValidString(cause) || len(cause) > 200 || strings.ContainsAny(cause, "\n\r\x00") {
			t.Errorf("Cause(%q) = %q, want one line of at most 200 bytes of UTF-8", reason, cause)
		}
	})
}

func BenchmarkCause(b *testing.B) {
	for b.Loop() {
		message.Cause("System.TimeoutException: order 3f2b8c1e-aaaa-4bbb-8ccc-deadbeefcafe for 'ann' timed out after 1.5s: HTTP 503")
	}
}
