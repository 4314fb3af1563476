package web_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
)

func TestForwardedHeadersCountOnlyFromANamedProxy(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{TrustedProxies: []string{"192.0.2.1", "10.0.0.0/8"}})
	viewer := s.as(actor.Viewer)
	for _, c := range []struct {
		peer, forwarded, source string
		secure                  bool
	}{
		{"192.0.2.2:1", "198.51.100.1", "192.0.2.2", false},
		{"192.0.2.1:1", "198.51.100.2, 198.51.100.3", "198.51.100.3", true},
		{"[::ffff:192.0.2.1]:1", "198.51.100.4, [2001:db8::1]:7, 10.1.1.1", "2001:db8::1", true},
		{"10.0.0.9:1", "198.51.100.5, =text", "10.0.0.9", true},
		{"10.0.0.8:1", "", "10.0.0.8", true},
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, s.Base+"/sign-in", strings.NewReader("token="+viewer.Token))
		r.RemoteAddr, r.Header = c.peer, http.Header{
			"Content-Type": {"application/x-www-form-urlencoded"}, "X-Forwarded-For": {c.forwarded}, "X-Forwarded-Proto": {"https"},
		}
		recorded := httptest.NewRecorder()
		if s.server.ServeHTTP(recorded, r); testkit.Must(http.ParseSetCookie(recorded.Header().Get("Set-Cookie"))).Secure != c.secure {
			t.Errorf("%+v: got %v", c, recorded.Header())
		}
		viewer.Get("/api/v1/audit.csv?action=sign-in").Want(http.StatusOK, ",browser "+c.source+",")
	}
}

func TestTooManyWrongPasswords(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	testkit.Must(0, s.beside().AddUser(t.Context(), actor.Actor{}, actor.Actor{Name: "omar", Role: actor.Admin}, password))
	try := func(password string, headers ...string) testkit.Answer {
		return s.postForm("/sign-in", url.Values{"name": {"omar"}, "password": {password}}, headers...)
	}
	mark := session(try(password))
	for i := range 5 {
		try("guess", "X-Forwarded-For", "192.0.2."+string(rune('1'+i))).Want(http.StatusUnauthorized)
	}
	try(password).Want(http.StatusTooManyRequests, "Wait 5 min", "tracker sign-in NAME")
	try(password, "Cookie", mark).Want(http.StatusSeeOther)
}

func TestDeepHeadersAreRefusedInWords(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	operator := s.as(actor.Operator)
	for depth, status := range map[int]int{64: http.StatusOK, 65: http.StatusBadRequest} {
		headers := strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
		answer := operator.Post("/api/v1/publish", `{"messages":[{"routing_key":"a","body":"","headers":`+headers+`}]}`).Want(status)
		if status != http.StatusOK {
			answer.Want(status, "more than 64 deep")
		}
	}
}
