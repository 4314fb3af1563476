package api_test

import (
	"net/http"
	"testing"
)

func TestAnEditCannotReplayAMask(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	edit := `{"filter":{"message_id":"order-0","queue":"billing"},"edit":{"properties":{"headers":{"token":"[masked]"}},"body":"{}"}}`
	s.Post("/replays", edit).Want(http.StatusBadRequest, "/reveal")
	same(t, "messages sent", s.Depth("billing"), 0)
}
