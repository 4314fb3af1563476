package publisher_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

func TestARepeatedKeySendsOnce(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "none")
	messages := []publisher.Outgoing{{RoutingKey: "q", Body: []byte("0")}, {RoutingKey: "q", Body: []byte("1")}}
	var answers [8][]message.ID
	var version sync.WaitGroup
	for i := range answers {
		version.Go(func() { answers[i], _ = r.Publisher.AcceptOnce(t.Context(), "shop", "k", messages) })
	}
	version.Wait()
	for _, ids := range answers {
		if len(ids) != 2 || !slices.Equal(ids, answers[0]) {
			t.Fatalf("the calls gave %v, want the same two ids each", answers)
		}
	}
	other := []publisher.Outgoing{{RoutingKey: "q", Body: []byte("2")}}
	if _, err := r.Publisher.AcceptOnce(t.Context(), "shop", "k", other); !errors.Is(err, ledger.ErrKeyReused) {
		t.Errorf("other messages under the key gave %v", err)
	}
	_, err := r.Publisher.AcceptOnce(t.Context(), "another caller", "k", other)
	r.OK(err)
	wantInOrder(t, vhost.Collect("q", 3))
}
