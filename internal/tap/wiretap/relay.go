package wiretap

import (
	"context"
	"encoding/binary"
	"io"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// relay passes on a protocol that the tap cannot follow, byte for byte.
func (c *connection) relay(ctx context.Context, header string) {
	defer context.AfterFunc(ctx, c.cut)()
	var replies sync.WaitGroup
	replies.Go(func() {
		_ = c.fromBroker.copyRest(c.client.Conn) // Whichever side failed, the connection is over.
		c.hangUp(c.client)
	})
	if err := c.admitUntracked(header); err != nil {
		c.refused(err)
		c.cut()
	} else {
		_, _ = io.Copy(c.broker.Conn, c.client.Conn)
		c.hangUp(c.broker)
	}
	replies.Wait()
	c.endLinger()
}

// admitUntracked forwards the login of an AMQP 1.0 client if the guard allows it.
func (c *connection) admitUntracked(header string) error {
	if !c.guard.active() {
		return nil
	}
	if header != header10SASL {
		return errUnreadableLogin
	}
	_ = c.client.Socket.SetReadDeadline(time.Now().Add(handshakeTimeout))
	defer func() { _ = c.client.Socket.SetReadDeadline(time.Time{}) }()
	const sizeField = 4
	size := make([]byte, sizeField)
	if _, err := io.ReadFull(c.client.Conn, size); err != nil {
		return err
	}
	rest, err := io.ReadAll(io.LimitReader(c.client.Conn, min(int64(binary.BigEndian.Uint32(size))-sizeField, loginFrameLimit)))
	if err != nil {
		return err
	}
	frame := append(size, rest...)    //nolint:gocritic,makezero // The size is the frame's first field.
	login, _ := wire.SASLLogin(frame) // One that cannot be read has no mechanism.
	if err := c.guard.check(login); err != nil {
		return err
	}
	c.describe(func(v *Connection) { v.User = printable(login.User) })
	_, err = c.broker.Conn.Write(frame)
	return err
}
