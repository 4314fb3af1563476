//go:build long

package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
)

func TestTooManySocketsAreRefusedInWords(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	operator := s.as(actor.Operator)
	for range 500 {
		socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(s.Base, "http")+"/ws",
			http.Header{"Authorization": {"Bearer " + operator.Token}})
		testkit.Must(0, err)
		defer socket.Close()
		testkit.Must(0, response.Body.Close())
	}
	operator.Get("/ws", "Upgrade", "websocket").Want(http.StatusServiceUnavailable, "already 500")
}
