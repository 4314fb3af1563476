package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

func person(n int) string {
	return fmt.Sprintf("%c%ca %c%co%c", 'A'+n%26, 'a'+n/26%26, 'A'+n/7%26, 'a'+n/11%26, 'a'+n/676%26)
}

// groups counts the dead by cause, and checks that each group's filter selects exactly those.
func (f *fixture) groups() map[string]int {
	f.t.Helper()
	f.ok(f.Sync(f.t.Context()))
	facets, err := f.Facets(f.t.Context(), message.StateDead)
	f.ok(err)
	groups := map[string]int{}
	for _, facet := range facets {
		groups[facet.Cause] += facet.Count
	}
	for cause, count := range groups {
		members := f.scan(Filter{State: message.StateDead, Queue: "billing", Cause: cause}, OldestFirst)
		if len(members) != count || members[0].CauseOf(members[0].Summary.Lead()) != cause {
			f.t.Fatalf("%q counts %d, and selects %d", cause, count, len(members))
		}
	}
	return groups
}

func TestErrorsWithNamesMakeFewGroups(t *testing.T) {
	t.Parallel()
	const flood, gathered = 5000, "no account for ‹…›"
	f, early := newFixture(t), Filter{State: message.StateDead, Cause: "no account for " + person(0)}
	f.dead("", "card declined")
	f.dead("", early.Cause)
	f.groups()
	for i := 1; i < flood; i++ {
		f.dead("", "no account for "+person(i))
	}
	check := func(when string) {
		if groups := f.groups(); len(groups) != 2 || groups[gathered] != flood || groups["card declined"] != 1 {
			t.Fatalf("%s there are %d groups, and %d in %q", when, len(groups), groups[gathered], gathered)
		}
		if facets := f.count("facets"); facets > 400 {
			t.Errorf("%s there are %d facets", when, facets)
		}
		if selected := f.scan(early, OldestFirst); len(selected) != 1 {
			t.Errorf("%s a filter from before the flood selects %d", when, len(selected))
		}
		trends, err := f.TrendsIn(t.Context(), nil, f.Now().Add(-time.Hour), f.Now(), 1)
		if trend := trends[Route{VHost: "/", Queue: "billing", Cause: gathered}]; err != nil || len(trend) != 1 || trend[0] != flood {
			t.Errorf("%s the trend is %v, %v", when, trend, err)
		}
	}
	check("at first")
	f.ok(f.Close())
	f = openFixture(t, f.dir)
	check("after a restart")

	f.ok(f.write(t.Context(), func(tx *txn) error {
		return tx.exec("UPDATE continuity SET data = ? WHERE name = ?", []byte{0}, savedCauseRules)
	}))
	f.ok(f.Close())
	f = openFixture(t, f.dir)
	check("with the rules damaged")
}

func TestErrorsWithChineseNamesMakeOneGroupEach(t *testing.T) {
	t.Parallel()
	f, characters := newFixture(t), []rune("王李张刘陈杨伟芳娜敏静强")
	for i := range 600 {
		name := string([]rune{characters[i%12], characters[i/12%12], characters[(i/144+5*i+i/12)%12]})
		f.dead("", "no account for "+name)
		f.dead("", "用户"+name+"不存在")
	}
	if groups := f.groups(); len(groups) != 2 || groups["no account for ‹…›"] != 600 || groups["用户‹…›不存在"] != 600 {
		t.Errorf("there are %d groups: %.500s", len(groups), fmt.Sprint(groups))
	}
}
