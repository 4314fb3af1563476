package ledger

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// rowBytes lists the places in the file of the rows of a tree that has one page, without the lengths before them.
func (s *specimen) rowBytes(t *testing.T, tree string) (places []int) {
	db, err := sql.Open("sqlite", filepath.Join(s.flipped(t, 0, 0), FileName))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	root, err := selectValue[int](t.Context(), db, "SELECT rootpage FROM sqlite_schema WHERE name = ?", tree)
	if err != nil {
		t.Fatal(err)
	}
	start := (root - 1) * 4096
	page := s.file[start:]
	for cell := range int(binary.BigEndian.Uint16(page[3:])) {
		at := int(binary.BigEndian.Uint16(page[8+2*cell:]))
		end := at + 1 + int(page[at])
		for at++; at < end; at++ {
			places = append(places, start+at)
		}
	}
	return places
}

// TRACKER_TEST_SEEDS sets the number of places in each tree.
func TestFlippedFacetsAndPostingsStopNothing(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(os.Getenv("TRACKER_TEST_SEEDS"))
	if err != nil {
		seeds = 3
	}
	s := newSpecimen(t)
	for _, tree := range []string{"facets", "sqlite_autoindex_facets_1", "postings", "postings_by_page"} {
		places := s.rowBytes(t, tree)
		for seed := range seeds {
			random := rand.New(rand.NewPCG(uint64(seed), 7))
			at, bits := places[random.IntN(len(places))], byte(1)<<random.IntN(8)
			if seed == 0 {
				at, bits = places[3], 0x40 // In a row's header, so that SQLite cannot parse it.
			}
			t.Run(fmt.Sprint(tree, " ", seed), func(t *testing.T) {
				f := openFixture(t, s.flipped(t, at, bits))
				f.ok(f.scrub(t.Context(), (*checker).checkAll))
				s.wantWhole(f)
				f.get(f.dead("written later", "card declined"))
				f.ok(f.scrub(t.Context(), (*checker).checkAll))
				f.ok(Verify(t.Context(), filepath.Join(f.dir, FileName)))
			})
		}
	}
}

func (s *specimen) wantWhole(f *fixture) {
	f.t.Helper()
	report, err := f.Damage(f.t.Context())
	if missing, states := s.missing(f), f.states(); missing > 0 || states[message.StateDead] != s.dead || report.Messages > 0 || err != nil {
		f.t.Errorf("%d lines are missing, the counts are %v, and the damage is %v, %v", missing, states, report.Listed, err)
	}
}

func TestListsAreWholeBeforeTheirPagesAreChecked(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	t.Run("a failure's posting is gone", func(t *testing.T) {
		f := &fixture{t: t, dir: s.flipped(t, 0, 0)}
		f.change(f.dir, "DELETE FROM postings WHERE page IN (0, 4) AND facet IN (SELECT facet FROM facets WHERE cause != '')")
		f = openFixture(t, f.dir)
		for _, order := range []Order{OldestFirst, NewestFirst} {
			if dead := f.scan(Filter{State: message.StateDead}, order); len(dead) != s.dead {
				t.Errorf("%d of %d dead are listed", len(dead), s.dead)
			}
		}
	})
	t.Run("a salvage has left the facets behind", func(t *testing.T) {
		f := &fixture{t: t, dir: s.flipped(t, 0, 0)}
		f.change(f.dir, "DELETE FROM facets")
		_, err := Salvage(t.Context(), f.dir, Action{})
		f.ok(err)
		f = openFixture(t, f.dir)
		if missing := s.missing(f); missing > 0 {
			t.Errorf("%d lines are missing", missing)
		}
		f.ok(f.indexDoubtful(t.Context()))
		s.wantWhole(f)
	})
	t.Run("a posting names another page", func(t *testing.T) {
		// A row has its page, its count and then its first time. within gives the middle of those ten bytes.
		row := "SELECT unhex(printf('%02x%02x%016x', page, n, first_at)) FROM postings JOIN (SELECT facet, state FROM facets) USING (facet) WHERE page > 1 AND n BETWEEN 2 AND 127 AND state = "
		f := openFixture(t, s.flipped(t, s.within(t, fmt.Sprint(row, int(message.StateConsumed)))-5, 0x40))
		before := len(f.scan(Filter{State: message.StateConsumed}, OldestFirst))
		f.ok(f.scrub(t.Context(), (*checker).checkLists))
		if after := len(f.scan(Filter{State: message.StateConsumed}, OldestFirst)); before >= after || after != f.states()[message.StateConsumed] {
			t.Errorf("%d are listed before the check and %d after it, of %v", before, after, f.states())
		}
	})
	t.Run("a facet's cause has changed", func(t *testing.T) {
		f := openFixture(t, s.flipped(t, s.within(t, fmt.Sprint("SELECT CAST(cause AS BLOB) FROM facets NOT INDEXED WHERE state = ", int(message.StateDead))), 1))
		f.ok(f.scrub(t.Context(), (*checker).checkFacets))
		s.wantWhole(f)
		facets, err := f.Facets(t.Context(), message.StateDead)
		if f.ok(err); len(facets) != 1 || facets[0].Cause != "card declined" {
			t.Errorf("the facets are %v", facets)
		}
	})
}
