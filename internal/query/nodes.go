package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// tolerableSkew is how far a machine's clock may be from the database's without a warning.
const tolerableSkew = time.Second

// Node is one of the Trackers that share the ledger, or the only one.
type Node struct {
	Name, Version string
	// Self marks the one that was asked.
	Leader, Self, ReadOnly, Stopping bool
	Started                          message.Instant
	// Skew is how far its machine's clock is ahead of the database's.
	Skew time.Duration
	// Differs names the settings in which it differs from the node Unlike.
	Differs []string
	Unlike  string
	// SharesName means that another running node has its name.
	SharesName bool
}

// Warnings say what should be put right on the node.
func (n *Node) Warnings() (warnings []string) {
	if len(n.Differs) > 0 {
		warnings = append(warnings, fmt.Sprintf("its configuration differs from that of %s in: %s", n.Unlike, strings.Join(n.Differs, ", ")))
	}
	if n.SharesName {
		warnings = append(warnings, "another node has the same name, so a gap may be put down to the wrong one; give each its own")
	}
	if way := "ahead of"; n.Skew.Abs() > tolerableSkew {
		if n.Skew < 0 {
			way = "behind"
		}
		warnings = append(warnings, fmt.Sprintf("its clock is %s %s the database's", n.Skew.Abs().Round(100*time.Millisecond), way))
	}
	return warnings
}

// Away refuses every request while the ledger's database is out of reach. Nobody can be identified then, so it gives no detail.
func (s *Service) Away() error {
	if !s.parts.Ledger.IsAway() {
		return nil
	}
	return refusal.New(refusal.Unavailable, "this node cannot reach its ledger in PostgreSQL, so it can show and do nothing; "+
		"the wire tap's traffic flows on, and the rest resumes by itself; the node's log has the cause")
}

// IsShared reports whether the ledger is one that several nodes can share.
func (r *Reader) IsShared() bool { return r.parts.Ledger.IsShared() }

// Nodes lists those that are running, oldest first.
func (r *Reader) Nodes() []Node {
	if self := r.parts.Member; !r.IsShared() {
		return []Node{{Name: self.Name, Version: self.Release, Leader: true, Self: true, ReadOnly: self.Priority == ledger.LastResort, Started: r.started}}
	}
	return describeNodes(r.parts.Ledger.Nodes())
}

func describeNodes(running []ledger.NodeStatus) []Node {
	nodes := make([]Node, len(running))
	for i, n := range running {
		nodes[i] = Node{
			Name: n.Name, Version: n.Release, Leader: n.Leader, Self: n.Self, Started: n.Started, Skew: n.Skew,
			ReadOnly: n.Priority == ledger.LastResort, Stopping: n.Priority == ledger.Stopping,
		}
		// A node that has crashed is listed for a moment beside its successor, but was never seen alive with it.
		nodes[i].SharesName = n.Name != "" && slices.ContainsFunc(running, func(other ledger.NodeStatus) bool {
			return other.Node != n.Node && other.Name == n.Name && min(other.SeenAt, n.SeenAt) > max(other.Started, n.Started)
		})
		// A service that uses the Go package is not meant to be like a server, so each is held against its own kind.
		alike := slices.DeleteFunc(slices.Clone(running), func(other ledger.NodeStatus) bool {
			return other.Priority == ledger.Stopping || other.Priority != n.Priority && (n.Priority != ledger.LastResort || !other.Leader)
		})
		if len(alike) > 0 {
			model := mostUsual(alike)
			if nodes[i].Differs = differences(n.Settings, model.Settings); nodes[i].Differs != nil {
				nodes[i].Unlike = model.Name
			}
		}
	}
	return nodes
}

// mostUsual is a node with the settings that most have. Between equals it is the leader, or else the oldest.
func mostUsual(nodes []ledger.NodeStatus) ledger.NodeStatus {
	votes := func(n ledger.NodeStatus) (votes int) {
		for _, other := range nodes {
			if differences(n.Settings, other.Settings) == nil {
				votes += 2
			}
		}
		if n.Leader {
			votes++
		}
		return votes
	}
	return slices.MaxFunc(nodes, func(a, b ledger.NodeStatus) int { return votes(a) - votes(b) })
}

// differences names the settings that two digests both have, with different values.
func differences(a, b string) (names []string) {
	others := strings.Fields(b)
	for word := range strings.FieldsSeq(a) {
		name, _, _ := strings.Cut(word, ":")
		if slices.ContainsFunc(others, func(other string) bool { return other != word && strings.HasPrefix(other, name+":") }) {
			names = append(names, name)
		}
	}
	return names
}

// hearNodes lets what follows include what has just been done through another node.
func (r *Reader) hearNodes() {
	if !r.folded {
		r.parts.Ledger.ReadPosts(context.Background())
	}
}
