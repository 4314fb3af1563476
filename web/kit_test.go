package web_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type site struct {
	testkit.Caller
	tracker *tracker.Tracker
	server  *web.Server
	data    string
}

func newSite(t *testing.T, options tracker.HandlerOptions) *site {
	t.Parallel()
	s := &site{data: t.TempDir()}
	s.tracker = must(tracker.Open(t.Context(), tracker.Config{
		AMQP: []string{testkit.NewVHost(t).URL}, Data: s.data, Retry: "none", Logger: slog.New(slog.DiscardHandler),
	}))
	s.server = must(s.tracker.Handler(options)).(*web.Server)
	listening := httptest.NewServer(s.server)
	t.Cleanup(func() {
		if err := s.tracker.Close(); err != nil {
			t.Error(err)
		}
		listening.Close()
	})
	s.Caller = testkit.Caller{T: t, Base: listening.URL}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) as(role tracker.Role) testkit.Caller {
	return testkit.Caller{T: s.T, Base: s.Base, Token: must(s.tracker.CreateToken(s.T.Context(), "a "+string(role), role))}
}

func (s *site) linkCode(name string) string {
	return must(url.Parse(must(s.tracker.SignInLink(s.T.Context(), s.Base, name, tracker.RoleOperator)))).Query().Get("link")
}

func (s *site) postForm(path string, form url.Values, headers ...string) testkit.Answer {
	s.T.Helper()
	return s.Post(path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// session is the Cookie header that follows a sign-in.
func session(signIn testkit.Answer) string {
	cookie, _, _ := strings.Cut(signIn.Want(http.StatusSeeOther).Header.Get("Set-Cookie"), ";")
	return cookie
}
