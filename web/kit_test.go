package web_test

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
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

// newSite has a vhost and a ledger of its own, and its caller is not signed in.
func newSite(t *testing.T, options tracker.HandlerOptions) *site {
	t.Parallel()
	return serve(t, tracker.Config{AMQP: []string{testkit.NewVHost(t).URL}, Data: t.TempDir(), Retry: "none"}, options)
}

// open is a site whose caller is an admin.
func open(t *testing.T, config tracker.Config) *site {
	s := serve(t, config, tracker.HandlerOptions{})
	s.Caller = s.as(actor.Admin)
	return s
}

func serve(t *testing.T, config tracker.Config, options tracker.HandlerOptions) *site {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &site{tracker: testkit.Must(tracker.Open(t.Context(), config)), data: config.Data}
	s.server = testkit.Must(s.tracker.Handler(options)).(*web.Server)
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

func (s *site) as(role actor.Role) testkit.Caller {
	return testkit.Caller{T: s.T, Base: s.Base, Token: testkit.Must(s.tracker.CreateToken(s.T.Context(), "a "+string(role), tracker.Role(role)))}
}

func (s *site) linkCode(name string) string {
	return testkit.Must(url.Parse(testkit.Must(s.tracker.SignInLink(s.T.Context(), s.Base, name, tracker.RoleOperator)))).Query().Get("link")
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
