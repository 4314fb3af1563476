package message_test

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/message"
)

func TestIDKeepsItsPartsAndSortsByTime(t *testing.T) {
	milliseconds := rapid.Int64Range(0, 1<<48-1)
	rapid.Check(t, func(t *rapid.T) {
		at := message.Instant(milliseconds.Draw(t, "at") * 1000)
		origin := message.Origin(rapid.SliceOfN(rapid.Byte(), 5, 5).Draw(t, "origin"))
		seq := message.Seq(rapid.Int64Range(0, 1<<40-1).Draw(t, "seq"))
		id := message.NewID(at+999, origin, seq)
		if id.Issued() != at || id.Origin() != origin || id.Seq() != seq {
			t.Fatalf("got %v, %v and %v back", id.Issued(), id.Origin(), id.Seq())
		}
		if typed, err := message.ParseID(" " + strings.ToLower(id.String()) + "\r\n"); typed != id {
			t.Fatalf("%v was read as %v: %v", id, typed, err)
		}
		otherAt := message.Instant(milliseconds.Draw(t, "other") * 1000)
		other := message.NewID(otherAt, message.Origin{}, 0)
		if otherAt != at && cmp.Compare(id.String(), other.String()) != cmp.Compare(at, otherAt) {
			t.Fatalf("%v and %v do not sort by time", id, other)
		}
	})
}

func FuzzParseID(f *testing.F) {
	id := message.NewID(message.InstantOf(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)), message.Origin{1, 2, 3, 4, 5}, 6).String()
	for _, seed := range []string{id, "", id[1:], id + "0", id[:25] + "1", id[:12] + "\n" + id[13:], strings.Repeat("\xff", 26), strings.Repeat("=", 26)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := message.ParseID(text)
		if err != nil && (!id.IsZero() || len(err.Error()) > 1000) {
			t.Fatalf("a refusal gave %v and %d bytes of error", id, len(err.Error()))
		}
		if err == nil && id.String() != strings.ToUpper(strings.TrimSpace(text)) {
			t.Fatalf("%q is a second spelling of %v", text, id)
		}
	})
}

// Ledgers store these numbers and the API shows these names, so neither may change.
func TestNamesAndNumbersAreFixed(t *testing.T) {
	checkNames(t, message.Kinds(), "sent acked nacked returned lost delivered redelivered consumed requeued rejected skipped dead-lettered resent replayed killed restored retried")
	checkNames(t, message.States(), "consumed killed unrouted delivered confirmed unconfirmed pending retrying rejected lost dead")
	checkNames(t, message.Outcomes(), "queued sent confirmed consumed dead_again failed unknown")
}

func checkNames[T ~uint8](t *testing.T, values []T, want string) {
	t.Helper()
	names := strings.Fields(want)
	if len(values) != len(names) {
		t.Fatalf("got %v, want %v", values, names)
	}
	for i, name := range names {
		var typed T
		written, _ := json.Marshal(values[i])
		err := json.Unmarshal([]byte(`" `+strings.ToUpper(name)+` "`), &typed)
		if string(written) != `"`+name+`"` || int(typed) != i+1 {
			t.Errorf("%s is written as %s and read as %d: %v", name, written, typed, err)
		}
	}
	if err := json.Unmarshal([]byte(`"failing"`), new(T)); err == nil || !strings.Contains(err.Error(), names[0]) {
		t.Errorf("an unknown name should be refused with the choices, but got %v", err)
	}
}
