package query_test

import (
	"encoding/json"
	"net/url"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

func valueOf(t *testing.T, name string, body []byte) (string, bool) {
	field, err := query.ParseField(name, query.Masks{})
	if err != nil {
		t.Fatal(err)
	}
	item, content := &ledger.Item{}, message.Content{Body: body}
	value, present := field.Value(item, content)
	filter, err := query.ParseFilter(url.Values{"where": {field.Where(value, present)}}, time.Now(), query.Masks{})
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
		if _, err := query.ParseFilter(url.Values{"where": {where}}, time.Now(), query.Masks{}); err == nil {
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
