package testkit

import (
	"testing"

	"github.com/tracker/tracker/internal/rabbitnode"
)

// Node is a broker that one test may kill or block. Its URL, Addr, TLSURL,
// ManagementURL and Kill come from the embedded node.
type Node struct {
	*rabbitnode.Node

	t testing.TB
}

// PrivateNode boots a broker, which takes several seconds, and stops it when the test ends.
func PrivateNode(t testing.TB, options rabbitnode.Options) *Node {
	t.Helper()
	node, err := rabbitnode.Start(t.Context(), options)
	must(t, "start a private broker", err)
	t.Cleanup(func() { must(t, "stop the private broker", node.Stop()) })
	return &Node{node, t}
}

// VHost is a new vhost if the node has the management plugin. Without it, the
// node boots faster and this is the default vhost, with only the AMQP helpers.
func (n *Node) VHost() *VHost {
	n.t.Helper()
	v := &VHost{Name: "/", URL: n.URL(), Addr: n.Addr(), t: n.t}
	if n.ManagementURL() != "" {
		v = newVHost(n.t, n.URL(), n.ManagementURL())
	}
	n.t.Cleanup(v.disconnect)
	return v
}

// Restart kills the broker if it is running, and boots it on the same data and ports.
func (n *Node) Restart() {
	n.t.Helper()
	must(n.t, "restart the broker", n.Node.Restart(n.t.Context()))
}

// Ctl runs rabbitmqctl and returns what it printed.
func (n *Node) Ctl(args ...string) string {
	n.t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	output, err := n.Node.Ctl(ctx, args...)
	must(n.t, "control the broker", err)
	return output
}

// SaveDeclarations has the broker write out what has been declared. RabbitMQ 3 may otherwise forget,
// when it is killed, even a durable queue of the last second or two.
func (n *Node) SaveDeclarations() {
	n.t.Helper()
	n.Ctl("eval", "catch mnesia:sync_log().")
}

// RaiseMemoryAlarm makes the broker block each connection that publishes.
func (n *Node) RaiseMemoryAlarm() {
	n.t.Helper()
	n.Ctl("set_vm_memory_high_watermark", "absolute", "1000")
}

// ClearMemoryAlarm lets publishers go on.
func (n *Node) ClearMemoryAlarm() {
	n.t.Helper()
	n.Ctl("set_vm_memory_high_watermark", "0.4")
}
