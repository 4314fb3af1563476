package pages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

const (
	maxSockets = 500
	// maxViews and maxSubscription, in bytes, bound what one socket may ask for.
	maxViews        = 10
	maxSubscription = 512 << 10
	// writeBuffer holds a page of rows, so that it takes one write.
	writeBuffer = 128 << 10
	// heartbeat lets each end tell a quiet connection from a dead one.
	heartbeat = 5 * time.Second
	// writeTimeout is how long a browser may take to accept one frame.
	writeTimeout = 10 * time.Second
)

// subscription replaces the views that a socket receives.
type subscription struct {
	Views []string `json:"views"`
}

// socket sends a browser its views until it leaves, falls behind, or its session ends.
func (p *Pages) socket(c echo.Context) error {
	if !c.IsWebSocket() {
		return refusal.Invalidf("this address takes only a websocket")
	}
	defer p.sockets.Add(-1)
	if p.sockets.Add(1) > maxSockets {
		return refusal.New(refusal.Unavailable, "there are already %d live connections", maxSockets)
	}
	// The server's guards have checked the origin, knowing of any proxy.
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }, WriteBufferSize: writeBuffer, WriteBufferPool: &p.buffers}
	connection, err := upgrader.Upgrade(c.Response(), c.Request(), nil)
	if err != nil {
		return nil //nolint:nilerr // Upgrade has answered.
	}
	c.Response().Committed = true

	box, viewer, reader := newMailbox(), p.viewer(c), read(c.Request().Context()).Live()
	p.hub.watch(box, p.statesSource(reader))
	defer p.hub.watch(box)

	ctx, cancel := context.WithCancel(c.Request().Context())
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	helpers.Go(func() {
		defer cancel()
		p.receive(connection, box, viewer, reader)
	})
	helpers.Go(func() {
		// Closing is what frees a read or a write that is waiting on the browser.
		<-ctx.Done()
		_ = connection.Close()
	})
	p.send(ctx, connection, box)
	return nil
}

func (p *Pages) receive(connection *websocket.Conn, box *mailbox, viewer templates.Viewer, reader *query.Reader) {
	connection.SetReadLimit(maxSubscription)
	for {
		var wanted subscription
		err := connection.ReadJSON(&wanted)
		if len(wanted.Views) > maxViews {
			err = fmt.Errorf("a socket has at most %d views", maxViews)
		}
		sources := make([]source, len(wanted.Views))
		for i := 0; i < len(sources) && err == nil; i++ {
			sources[i], err = p.viewSource(viewer, reader, wanted.Views[i])
		}
		if err != nil {
			// Best effort: the browser may have gone already.
			goodbye := websocket.FormatCloseMessage(websocket.ClosePolicyViolation, fmt.Sprintf("%.30s", err.Error()))
			_ = connection.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(time.Second))
			return
		}
		p.hub.watch(box, sources...)
	}
}

func (p *Pages) send(ctx context.Context, connection *websocket.Conn, box *mailbox) {
	// sent is what the browser has of each region.
	sent := map[string][]string{}
	for {
		var frames []*frame
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
			frames = []*frame{{}}
		case <-box.ready:
			frames = slices.Collect(maps.Values(p.hub.take(box)))
		}
		for _, f := range frames {
			if writeFrame(connection, f, sent[f.region]) != nil {
				return
			}
			sent[f.region] = f.pieces
		}
	}
}

func writeFrame(connection *websocket.Conn, f *frame, previous []string) error {
	if err := connection.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	w, err := connection.NextWriter(websocket.TextMessage)
	if err != nil {
		return err
	}
	return errors.Join(f.write(w, previous), w.Close())
}
