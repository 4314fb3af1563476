package pages

import (
	"bytes"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func TestWholeNumber(t *testing.T) {
	t.Parallel()
	const refused = -1
	for text, want := range map[string]int64{
		"": 0, "  25\t": 25, "100,000": 100_000, "1,5": refused, "1.000": refused, "-3": refused, "ten": refused, "99999999999999999999": refused,
	} {
		got, err := wholeNumber(url.Values{"first": {text}}, "first")
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %d (%v), want %d", text, got, err, want)
		}
	}
}

func TestAnEditChangesOnlyWhatWasEdited(t *testing.T) {
	t.Parallel()
	properties, err := wire.Properties{Type: "T", Headers: wire.Table{
		{Key: "z", Value: wire.Int64(7)}, {Key: "a", Value: wire.Bytes([]byte{0xff})}, {Key: "try", Value: wire.String("<1>")},
	}}.Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	asBrowser := func(text string) []string { return []string{strings.ReplaceAll(text, "\n", "\r\n")} }
	for body, editable := range map[string]bool{
		"one\ntwo\n": true, "\none\r\ntwo": false, "one\r\ntwo\r\n": true, "\uFEFFone": true, "one\rtwo": false, "one\x00": false, "one\xff": false,
		strings.Repeat("one", maxEditable): false,
	} {
		e, err := newEditing(message.Content{Properties: properties, Body: []byte(body)})
		if err != nil || (e.BodyLocked == "") != editable {
			t.Fatalf("%.20q: locked %q, error %v", body, e.BodyLocked, err)
		}
		edited, err := e.apply(url.Values{"body": asBrowser(e.Original.Body), "headers": asBrowser(strings.Replace(e.Original.Headers, "1", "2", 1))})
		if err != nil || string(edited.Body) != body || !bytes.Equal(edited.Properties, bytes.Replace(properties, []byte("<1>"), []byte("<2>"), 1)) {
			t.Errorf("%.20q: editing a header gave %.80q, %v", body, edited, err)
		}
		if !editable {
			continue
		}
		edited, err = e.apply(url.Values{"body": asBrowser(strings.Replace(e.Original.Body, "one", "1", 1)), "headers": asBrowser(e.Original.Headers)})
		if err != nil || string(edited.Body) != strings.Replace(body, "one", "1", 1) || !bytes.Equal(edited.Properties, properties) {
			t.Errorf("%q: editing the body gave %q, %v", body, edited, err)
		}
	}
}
