package request_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/request"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 1, 9, 3, 4, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-02T03:04:00Z", " 2027-01-02t03:04z ", "2027-01-02 03:04:00 UTC", "2027-01-02T05:04:00+02:00", "2027-01-02T05:04:00 02:00",
		"2027-01-01 22:04:00.000 -0500", "7d", "168h", "-7d", "7d ago",
	} {
		if got, err := timetext.ParseTime(text, now); err != nil || !got.Equal(now.AddDate(0, 0, -7)) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, words := range map[string]string{
		"2027-01-02": "2027-01-02T00:00:00Z", "2027-01-02 03:04": "a zone", "2027-01-02  03:04": "not a time", "01/02/2027": "not a time",
		"2027-02-30T00:00Z": "not a real date", "0": "not a time", "1798859040": "not a time", "+1h": "not a time",
	} {
		if got, err := timetext.ParseTime(text, now); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func valueOf(t *testing.T, name string, body []byte) (string, bool) {
	field, err := request.ParseField(name, mask.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	item, content := &ledger.Item{}, message.Content{Body: body}
	value, present := field.Value(item, content)
	filter, err := request.ParseFilter(url.Values{"where": {field.Where(value, present)}}, time.Now())
	if err != nil || !filter.Where(item, content) {
		t.Errorf("the value %q of %s does not select its own message: %v", value, name, err)
	}
	return value, present
}

const order = `{"skip":{"id":[1]},"id":9007199254740993,"note":"a=b \u00e9 ","none":null,"empty":"","lines":[{"sku":"A"},{"sku":"B"}]}`

func TestBodyFields(t *testing.T) {
	for name, want := range map[string]string{
		"body.id": "9007199254740993", "body.note": "a=b é ", "body.none": "null", "body.empty": "", "body.lines.1.sku": "B", "body.skip": `{"id":[1]}`,
	} {
		if got, present := valueOf(t, name, []byte(order)); !present || got != want {
			t.Errorf("%s is %q, %v", name, got, present)
		}
	}
	for _, name := range []string{"body.sku", "body.lines.2", "body.id.x", "header.id", "type"} {
		if got, present := valueOf(t, name, []byte(order)); present {
			t.Errorf("%s is %q", name, got)
		}
	}
	for _, where := range []string{"body.id", "!body.id=1", "body.id!=1", "body.=1", "id=1"} {
		if _, err := request.ParseFilter(url.Values{"where": {where}}, time.Now()); err == nil {
			t.Errorf("where=%s was accepted", where)
		}
	}
}

func FuzzBodyField(f *testing.F) {
	f.Add([]byte(order))
	f.Add([]byte(`{"a":[[[`))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, present := valueOf(t, "body.id", body)
		var members map[string]json.RawMessage
		if json.Unmarshal(body, &members) == nil && present != (members["id"] != nil) {
			t.Errorf("present is %v in %s", present, body)
		}
	})
}
