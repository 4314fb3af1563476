package consumer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

func TestAMessageThatCopiedAnIDNeverReplacesOrResolvesADeadOne(t *testing.T) {
	f := newFixture(t)
	_, publishing := f.labelled("")
	for round, bodies := range [][]string{{"bad 1", "bad 2", "good 1"}, {"good 2", "bad 3"}} {
		f.Group = f.groupFor(f.ledger, f.URL) // As after a restart.
		stop := f.start(Options{Concurrency: 3, Handle: func(_ context.Context, d Delivery) error {
			if strings.HasPrefix(string(d.Body), "bad") {
				return Permanent(errors.New("no"))
			}
			return nil
		}})
		for _, body := range bodies {
			publishing.Body = []byte(body)
			f.Publish("", "work", publishing)
		}
		f.awaitRuns(3 + 2*round)
		f.must(stop())
	}
	f.must(f.ledger.Sync(f.Context()))
	var dead []string
	for item, err := range f.ledger.Scan(f.Context(), ledger.Filter{State: message.StateDead}, ledger.OldestFirst) {
		f.must(err)
		dead = append(dead, string(f.stored(item.Summary.Lead()).Body))
	}
	if slices.Sort(dead); !slices.Equal(dead, []string{"bad 1", "bad 2", "bad 3"}) {
		t.Errorf("the dead messages are %q, want the three bad ones", dead)
	}
}
