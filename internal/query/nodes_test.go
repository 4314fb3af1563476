package query

import (
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
)

func TestTheNodeThatIsWarnedOfIsTheUnusualOne(t *testing.T) {
	t.Parallel()
	// Each letter is a node and its settings. The capital leads.
	for settings, want := range map[string]string{"xxY": "--!", "Xxy": "--!", "xY": "!-", "xYz": "!-!", "xXx": "---"} {
		var running []ledger.NodeStatus
		for _, letter := range settings {
			value := strings.ToLower(string(letter))
			running = append(running, ledger.NodeStatus{Member: ledger.Member{Settings: "mask:" + value}, Leader: value != string(letter)})
		}
		var got strings.Builder
		for _, n := range describeNodes(running) {
			got.WriteByte("-!"[len(n.Warnings())])
		}
		if got.String() != want {
			t.Errorf("%s: got %s, want %s", settings, &got, want)
		}
	}
}

func TestNodesOfOneNameAreWarnedOf(t *testing.T) {
	t.Parallel()
	running := []ledger.NodeStatus{
		{Node: 1, Member: ledger.Member{Name: "twin"}, Started: 1, SeenAt: 9}, {Node: 2, Member: ledger.Member{Name: "twin"}, Started: 2, SeenAt: 9},
		{Node: 3, Member: ledger.Member{Name: "restarted"}, Started: 1, SeenAt: 5}, {Node: 4, Member: ledger.Member{Name: "restarted"}, Started: 6, SeenAt: 9},
	}
	for _, n := range describeNodes(running) {
		if warned := strings.Contains(strings.Join(n.Warnings(), ""), "same name"); warned != (n.Name == "twin") {
			t.Errorf("%s has the warnings %q", n.Name, n.Warnings())
		}
	}
}
