package auth

import (
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAConfiguredTokenLastsWhileANodeHasIt(t *testing.T) {
	t.Parallel()
	ctx, database, by := t.Context(), testkit.NewDatabase(t), actor.Actor{}
	s := testkit.Must(Open(ctx, database))
	defer s.Close()
	now := s.now()
	s.now = func() message.Instant { return now }
	start := func(tokens []ConfiguredToken) *ledger.Ledger {
		l := testkit.Must(ledger.Open(ctx, database, ledger.Options{Tokens: Hashes(tokens)}))
		t.Cleanup(func() { testkit.OK(t, l.Close()) })
		testkit.OK(t, s.Provision(ctx, by, tokens))
		return l
	}
	want := func(when, names string) {
		t.Helper()
		var got []string
		for _, token := range testkit.Must(s.Tokens(ctx)) {
			got = append(got, token.Name)
		}
		if strings.Join(got, " ") != names {
			t.Fatalf("%s there are the tokens %v, want %s", when, got, names)
		}
	}
	shop := []ConfiguredToken{{Name: "shop", Role: actor.Publisher, Secret: strings.Repeat("a", 24)}}
	mail := []ConfiguredToken{{Name: "mail", Role: actor.Viewer, Secret: strings.Repeat("b", 24)}}
	first, second := start(shop), start(mail)
	start(nil)
	want("with three nodes", "shop mail")

	testkit.OK(t, first.Close())
	missing := map[int64]message.Instant{}
	testkit.OK(t, s.followNodes(ctx, by, nil, missing))
	want("during a restart", "shop mail")
	now = now.Add(provisionGrace)
	testkit.OK(t, s.followNodes(ctx, by, nil, missing))
	want("once its node has stayed away", "mail")
	testkit.OK(t, s.followNodes(ctx, by, shop, missing))
	want("once that is back in touch", "mail shop")

	testkit.OK(t, second.Close())
	start(nil)
	want("after a start without them", "")
}
