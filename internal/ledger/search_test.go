package ledger

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestHintIsFoundInAnyCaseAndAcrossBlocks(t *testing.T) {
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
		"straddle": record(append(bytes.Repeat([]byte("."), blockSize-3-4), "STRADdle"...)),
		"東京 Tower": record([]byte("東京 TOWER")),
		"declined": f.dead("x", "Card DECLINED"),
	}
	last := record(make([]byte, blockSize))
	want[last.String()] = last
	check := func() {
		for text, id := range want {
			if found := f.scan(Filter{Hints: []string{text}}, NewestFirst); len(found) != 1 || found[0].ID != id {
				t.Errorf("%q: %d found", text, len(found))
			}
		}
		if found := f.scan(Filter{Hints: []string{"straddle", "tower"}}, NewestFirst); len(found) > 0 {
			t.Errorf("%d found for nothing", len(found))
		}
	}
	check()
	f.ok((&sweeper{Ledger: f.Ledger}).dropBlocks(t.Context(), f.fromNow()))
	check()
}

func FuzzTextSearch(f *testing.F) {
	f.Add([]byte("@AZ[`az{ \xc1\xda\x00 Hello, WORLD"), "o, w")
	f.Add([]byte("[@\x10"), "{`0")
	f.Fuzz(func(t *testing.T, text []byte, needle string) {
		if needle == "" {
			t.Skip()
		}
		want := bytes.Contains(appendLower(nil, text), appendLower(nil, []byte(needle)))
		if got := newTextSearch(needle).in(text); got != want {
			t.Fatalf("found is %v", got)
		}
	})
}

func TestTextSearchFindsANeedleAtEveryPlace(t *testing.T) {
	t.Parallel()
	for _, needle := range []string{"a", "Ab", "order-48213", strings.Repeat("xy", likeness) + "Z"} {
		for size := len(needle); size < len(needle)+20; size++ {
			for at := 0; at+len(needle) <= size; at++ {
				text := bytes.Repeat([]byte("."), size)
				copy(text[at:], strings.ToUpper(needle))
				if !newTextSearch(needle).in(text) || newTextSearch(needle+"!").in(text) {
					t.Fatalf("%q in %q", needle, text)
				}
			}
		}
	}
}

func TestTextSearchCopiesLittleOfALargeText(t *testing.T) {
	t.Parallel()
	// Every place looks like the needle, which differs only far in.
	needle := strings.Repeat("x", 2*likeness) + "!x"
	for _, size := range []int{exactWindow - 1, exactWindow, exactWindow + 1, 100 * exactWindow} {
		s, text := newTextSearch(needle), bytes.Repeat([]byte("X"), size)
		if s.in(text) || !s.in(append(text, needle...)) || cap(s.lowered) > 2*exactWindow {
			t.Errorf("after %d bytes: a wrong answer, or a copy of %d", size, cap(s.lowered))
		}
	}
}
