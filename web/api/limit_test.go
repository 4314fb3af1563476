package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

// It is not parallel, because it counts what the whole process allocates.
func TestManySmallValuesAreRefusedInBoundedMemory(t *testing.T) {
	s := newServer(t, outage(1))
	many := func(value string, size int) string { return strings.Repeat(value+",", size/(len(value)+1)) + value }
	for _, c := range []struct{ path, body string }{
		{"/publish", `{"messages":[` + many("{}", 28<<20) + `]}`},
		{"/publish", `{"messages":[{"routing_key":"a","body":"","headers":{"a":[` + many("0", 28<<20) + `]}}]}`},
		{"/replays", `{"ids":[` + many(`""`, 28<<20) + `]}`},
		{"/replays", `{"ids":["x"],"edit":{"body":"","properties":{"headers":{"a":[` + many("[]", 28<<20) + `]}}}}`},
		{"/imports", `{"events":[` + many("{}", 28<<20) + `]}`},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		answer := s.Post(c.path, c.body)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; !strings.Contains(answer.Body, "limit of 400000 values") || allocated > 128 {
			t.Errorf("%s %.50s: allocated %d MiB, and answered %d %.200s", c.path, c.body, allocated, answer.Status, answer.Body)
		}
	}
	s.Post("/publish", `{"messages":[{"routing_key":"billing","body":"\\\"`+many("{}", 2<<20)+`"}]}`).Want(http.StatusOK)
}

// Python's client, for one, sends everything before it reads anything.
func TestClientThatSendsFirstSeesItsRefusal(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	address := testkit.Must(url.Parse(s.Base))
	connection := testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", address.Host))
	defer connection.Close()
	const size = 33 << 20
	if _, err := fmt.Fprintf(connection, "POST %s/publish HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		address.Path, address.Host, s.Token, size, strings.Repeat(" ", size)); err != nil {
		t.Fatal(err)
	}
	answer, err := http.ReadResponse(bufio.NewReader(connection), nil)
	testkit.OK(t, err)
	defer answer.Body.Close()
	if body := testkit.Must(io.ReadAll(answer.Body)); answer.StatusCode != http.StatusRequestEntityTooLarge || !strings.Contains(string(body), "33554432 bytes") {
		t.Errorf("got %s: %s", answer.Status, body)
	}
}
