package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// byBody indexes each whole body.
func byBody(traced bool) KeyRules {
	return KeyRules{[]KeyRule{{"body", traced}}, func(c message.Content, found func(int, string)) { found(0, string(c.Body)) }}
}

func (f *fixture) indexStep(rules KeyRules) bool {
	f.ok(f.Sync(f.t.Context()))
	more, err := f.indexSomeKeys(f.t.Context(), rules)
	f.ok(err)
	return more
}

// lookUp checks that the messages with an order are found in both directions, and returns how many were read for that.
func (f *fixture) lookUp(order string, want ...message.ID) (read int) {
	f.t.Helper()
	body := fmt.Appendf(nil, `{"order":%q}`, order)
	filter := Filter{Key: ContentKey{"body", []string{string(body)}}}
	read = len(f.scan(filter, NewestFirst))
	filter.InAnyCopy = func(_ *Item, c message.Content) bool { return bytes.Equal(c.Body, body) }
	for _, direction := range []Order{OldestFirst, NewestFirst} {
		var got []message.ID
		for _, item := range f.scan(filter, direction) {
			got = append(got, item.ID)
		}
		if direction == NewestFirst {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			f.t.Errorf("order %s: found %v, want %v", order, got, want)
		}
	}
	return read
}

func TestAKeyIsFoundAtEveryStageOfIndexing(t *testing.T) {
	t.Parallel()
	f, rules := newFileFixture(t), byBody(false)
	var want []message.ID
	add := func(n int) {
		for i := range n {
			e := f.published(fmt.Sprint(i))
			if f.Record(e); i == 7 {
				want = append(want, e.ID)
			}
		}
	}
	add(pageSize * (oldPagesAtOnce + 2))
	for more := true; more; more = f.indexStep(rules) {
		add(2 * pageSize)
		f.lookUp("7", want...)
	}
	if read := f.lookUp("7", want...); read > len(want)*pageSize {
		t.Errorf("%d messages were read for %d", read, len(want))
	}

	t.Log("a content that comes later, to an old page, outlives a crash")
	letter := f.event(want[0], message.Event{Kind: message.DeadLettered, Queue: "billing", Copy: &message.Copy{}})
	letter.Content = f.published("later").Content
	crashed := openFixture(t, f.crashCopy(letter))
	crashed.lookUp("later", want[0])
	crashed.indexStep(rules)
	if read := crashed.lookUp("later", want[0]); read > pageSize {
		t.Errorf("%d messages were read", read)
	}

	t.Log("a damaged backlog hides nothing")
	add(8)
	f.ok(f.writeFolded(t.Context(), func(tx *txn) error {
		// SQL cannot write a wrong checksum, so this table stands in for one with a damaged row.
		return errors.Join(tx.exec("DROP TABLE key_backlog"),
			tx.exec("CREATE TABLE key_backlog (intact INTEGER AS (n != 1000), n INTEGER PRIMARY KEY, data BLOB)"), tx.exec("INSERT INTO key_backlog VALUES (1000, x'02')"))
	}))
	for more := true; more; more = f.indexStep(rules) {
		f.lookUp("7", want...)
	}
	if read := f.lookUp("7", want...); read > len(want)*pageSize {
		t.Errorf("after the damage, %d messages were read", read)
	}
}

func TestOnlyTracedMessagesWaitForARuleOnTraces(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.indexStep(byBody(true))
	plain, traced := f.published("plain"), f.published("traced")
	traced.Content.Properties = []byte("\x0btraceparent")
	f.ok(f.Commit(t.Context(), plain, traced))
	f.ok(f.Sync(t.Context()))
	if waiting, _, err := f.readKeyBacklog(t.Context(), 1000); err != nil || !slices.Equal(waiting, []message.Seq{traced.ID.Seq()}) {
		t.Errorf("the backlog has %v, %v", waiting, err)
	}
}
