package ledger

import (
	"bytes"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestTextIsFoundInAnyCaseAndAcrossBlocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	record := func(body []byte) message.ID {
		f.nextSeq.Add(pageSize) // A page each, so that no neighbour's match hides a miss.
		entry := f.published("")
		entry.Content.Body = body
		f.Record(entry)
		return entry.ID
	}
	want := map[string]message.ID{
		// The stream's first byte and the properties come before it.
		"straddle":   record(append(bytes.Repeat([]byte("."), blockSize-3-4), "STRADdle"...)),
		"zoë müller": record([]byte(`{"name":"ZOË Müller"}`)),
		"東京 Tower":   record([]byte("東京 TOWER")),
		"declined":   f.dead("x", "Card DECLINED"),
	}
	last := record(make([]byte, blockSize))
	want[last.String()] = last
	check := func() {
		for text, id := range want {
			if found := f.scan(Filter{Text: "\t" + text + " "}, NewestFirst); len(found) != 1 || found[0].ID != id {
				t.Errorf("%q: %d found", text, len(found))
			}
		}
		if found := f.scan(Filter{Text: "nowhere"}, NewestFirst); len(found) > 0 {
			t.Errorf("%d found for nothing", len(found))
		}
	}
	check()
	f.ok((&sweeper{Ledger: f.Ledger}).dropBlocks(t.Context(), f.Now()))
	check()
}

func FuzzLower(f *testing.F) {
	f.Add([]byte("@AZ[`az{ \xc1\xda\x00 Hello, WORLD"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for i, got := range new(textSearch).lower(text) {
			want := text[i]
			if 'A' <= want && want <= 'Z' {
				want += 'a' - 'A'
			}
			if got != want {
				t.Fatalf("byte %d became %d", text[i], got)
			}
		}
	})
}
