package wiretap

import (
	"cmp"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/wire"
)

// peer is who a connection's events are credited to. It never changes.
type peer struct {
	vhost, user, host string
	// actor reads like "billing-7 (ann at 10.0.0.7:51234)".
	actor string
	// client is the same for each of its connections.
	client string
}

// printable bounds a client's own text and makes it valid UTF-8.
func printable(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), wire.MaxName)], "\uFFFD"))
}

// describe changes what Connections shows. Its callers never overlap.
func (c *connection) describe(change func(*Connection)) {
	view := *c.view.Load()
	change(&view)
	c.view.Store(&view)
}

// admit checks a frame that comes before the login, or is one.
func (c *connection) admit(f wire.Frame) error {
	var login wire.Login
	if f.Channel != 0 || f.Method() != wire.ConnectionStartOk || login.Decode(f) != nil {
		return c.guard.check(wire.Login{})
	}
	c.describe(func(v *Connection) {
		name, _ := login.Client.Get("connection_name").Text()
		product, _ := login.Client.Get("product").Text()
		v.Name, v.Product, v.User = printable(name), printable(product), printable(login.User)
	})
	err := c.guard.check(login)
	c.admitted = err == nil
	return err
}

func (c *connection) refused(why error) {
	c.proxy.log.Warn("the wire tap refused a login", "client", c.client.Socket.RemoteAddr(), "error", why)
}

// opened starts the tracking of a client that the broker has let in.
func (c *connection) opened() {
	c.describe(func(v *Connection) { v.VHost = c.vhost })
	v := c.view.Load()
	host, _, _ := net.SplitHostPort(v.Address) // A TCP address always has both.
	actor := fmt.Sprintf("%s at %s", cmp.Or(v.User, "a client"), v.Address)
	if v.Name != "" {
		actor = fmt.Sprintf("%s (%s)", v.Name, actor)
	}
	c.lastBeat = time.Now()
	c.peer = &peer{vhost: c.vhost, user: v.User, host: host, actor: actor, client: v.clientName(host)}
}

// note tells the operator of something that is not about one message.
func (c *connection) note(text string) {
	if c.peer != nil {
		c.proxy.ledger.Note(ledger.Notice{At: c.proxy.ledger.Now(), VHost: c.vhost, Actor: c.peer.actor, Text: text})
	}
}
