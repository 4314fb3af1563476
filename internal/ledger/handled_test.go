package ledger

import (
	"strconv"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/testkit"
)

func TestHandledMarks(t *testing.T) {
	t.Parallel()
	dir := testkit.NewLedgerLocation(t)
	open := func() *Ledger {
		l, err := Open(t.Context(), dir, Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	l := open()
	set := func(mark Mark, lifetime time.Duration) {
		if err := l.MarkHandled(t.Context(), mark, lifetime); err != nil {
			t.Fatal(err)
		}
	}
	kept, expired := NewMark([]byte("ab"), []byte("c")), NewMark([]byte("expired"))
	set(kept, time.Hour)
	for i := range 300 {
		set(NewMark([]byte(strconv.Itoa(i))), time.Microsecond)
	}
	set(expired, time.Microsecond)
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}

	l = open()
	for mark, want := range map[Mark]bool{kept: true, expired: false, NewMark([]byte("a"), []byte("bc")): false} {
		if at, err := l.HandledAt(t.Context(), mark); err != nil || (at != 0) != want {
			t.Errorf("mark %x: set at %d, %v; want set: %t", mark, at, err, want)
		}
	}
	if rows, err := selectValue[int](t.Context(), l.reads, "SELECT count(*) FROM handled"); err != nil || rows > 100 {
		t.Errorf("%d rows are left of 301 expired marks: %v", rows, err)
	}
}
