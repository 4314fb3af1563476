package ledger

import (
	"iter"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestOnlyAReplayThatMayRunReservesItsLegs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	jobs := []NewJob{
		{Action: Action{Verb: VerbReplay}}, {Action: Action{Verb: VerbKill}}, {Action: Action{Verb: VerbReplay}},
		{Action: Action{Verb: VerbReplay}, Approval: &Approval{Why: "it sends an edit"}},
	}
	for _, pages := range []int64{0, 1, widestWindow - 2, 1, 1, 3 * widestWindow} {
		f.nextSeq.Add(pages * pageSize)
		for range jobs {
			f.dead("", "no")
		}
	}
	items := f.scan(Filter{}, OldestFirst)
	for j, n := range jobs {
		n.Selection, n.Approve = &Selection{}, func(*Job) error { return nil }
		for i := j; i < len(items); i += len(jobs) {
			n.Selection.Add(items[i], items[i].Summary.Lead())
		}
		_, err := f.StartJob(t.Context(), n, nil)
		f.ok(err)
	}
	for _, order := range []iter.Seq2[int, *Item]{slices.All(items), slices.Backward(items)} {
		reserved := f.Reserved()
		for i, item := range order {
			if has, err := reserved.Has(t.Context(), item, &message.Leg{Queue: "billing"}); err != nil || has != (i%2 == 0) {
				t.Errorf("message %d is reserved: %t (%v)", i, has, err)
			}
		}
	}
}
