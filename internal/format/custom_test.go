package format_test

import (
	"fmt"
	"testing"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/wire"
)

func payoutFormats() format.CustomFormats {
	match, _ := pattern.ParseList([]string{"payout*?vhost=shop"})
	return format.CustomFormats{{Match: match, ErrorHeaders: format.ErrorHeaders{Cause: "x-error", Queue: "x-from", Drop: []string{"x-retry-*"}}}}
}

func TestCustomFormats(t *testing.T) {
	waited, rejected := `"x-death":[`+death("payout.retry", "expired", "", "payout.retry")+`]`, `"x-death":[`+death("payout", "rejected", "pay", "k")+`]`
	for _, c := range []struct{ vhost, source, headers, want string }{
		{"shop", "error", `{"x-error":"timeout","x-from":"payout",` + waited + `}`, "error-headers|payout||payout|timeout|"},
		{"shop", "error", `{"x-error":"timeout",` + rejected + `}`, "error-headers|payout|pay|k|timeout|rejection"},
		{"shop", "error", `{"x-from":"payout",` + rejected + `}`, "error-headers|payout|pay|k|rejected|rejection"},
		{"shop", "error", `{"x-error":"timeout","x-from":"payout2",` + rejected + `}`, "error-headers||pay|k|timeout|"},
		{"shop", "payout.error", `{"x-error":504}`, "error-headers|||error|504|"},
		{"shop", "payout.error", `{"x-from":7,"x-error":" "}`, "|||error|no cause given|"},
		{"shop", "error", `{"x-error":"timeout","x-from":"mail"}`, "|||error|no cause given|"},
		{"other", "error", `{"x-error":"timeout","x-from":"payout"}`, "|||error|no cause given|"},
	} {
		letter := sample{source: c.source, key: "error", headers: c.headers}.letter()
		letter.VHost, letter.Custom = c.vhost, payoutFormats()
		if got := describe(format.Read(letter)); got != c.want {
			t.Errorf("%s in %s: read %s, want %s", c.headers, c.source, got, c.want)
		}
	}
	properties := wire.Properties{Headers: table(`{"x-error":"e","x-from":"payout","x-retry-count":3,"a":1}`)}
	for queue, want := range map[string]int{"payout": 1, "mail": 4} {
		if r := format.ForReplay("k", properties, nil, "", payoutFormats().Stale("shop", queue, "error")...); len(r.Properties.Headers) != want || len(r.Changes) != 4-want {
			t.Errorf("%s is replayed as %+v", queue, r)
		}
	}
}

func TestSuggest(t *testing.T) {
	for want, letters := range map[string][]string{
		"{x-error x-original-queue [x-retry-count]} true": {`{"x-first-death-reason":"expired","x-first-death-queue":"q","x-error":"a","x-original-queue":"q","x-retry-count":3,"x-max-retries":3}`},
		"{ErrorMessage  []} true":                         {`{"failed_at":"now","ErrorType":"T","ErrorMessage":"a","stack-of-error":"s"}`},
		"{  []} false":                                    {`{"x-error":"a"}`, `{"tenant":"b"}`},
	} {
		var tables []wire.Table
		for _, letter := range letters {
			tables = append(tables, table(letter))
		}
		if got := fmt.Sprint(format.Suggest(tables)); got != want {
			t.Errorf("%s suggests %s, want %s", letters, got, want)
		}
	}
}
