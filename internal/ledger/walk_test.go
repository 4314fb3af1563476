package ledger

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestLongWalkKeepsItsOrderAndStopsWhereItIsTold(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var want []string
	for i := range 300 {
		f.nextSeq.Add(pageSize) // A page each, so that several stretches are read at once.
		entry := f.published("")
		entry.Content.Body = slices.Repeat([]byte{byte(i)}, 3000)
		f.Record(entry)
		want = append(want, string(entry.Content.Body))
	}
	failed, failAt := errors.New("failed"), message.Seq(0)
	body := func(ctx context.Context, item *Item, contents *ContentReader) (string, error) {
		if failAt != 0 && item.Seq >= failAt {
			return "", failed
		}
		content, err := contents.Read(ctx, item.Content)
		return string(content.Body), err
	}
	gather := func(order Order, most int) (got []string, _ error) {
		for one, err := range Gather(t.Context(), f.Ledger, Filter{}, order, body) {
			if err != nil || len(got) == most {
				return got, err
			}
			got = append(got, one)
		}
		return got, nil
	}
	for _, most := range []int{300, 250, 1} {
		if got, err := gather(OldestFirst, most); err != nil || !slices.Equal(got, want[:most]) {
			t.Errorf("of the first %d: got %d, or in another order (%v)", most, len(got), err)
		}
	}
	got, err := gather(NewestFirst, 300)
	if slices.Reverse(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("newest first: got %d, or in another order (%v)", len(got), err)
	}
	failAt = f.scan(Filter{}, OldestFirst)[200].Seq
	if got, err := gather(OldestFirst, 300); !errors.Is(err, failed) || !slices.Equal(got, want[:200]) {
		t.Errorf("with a failure at 200: got %d and %v", len(got), err)
	}
}
