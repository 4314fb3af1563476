package web_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/route"
)

func TestOnlyTheProbesAreOutsideTheTable(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	for _, served := range s.server.Served() {
		guarded := slices.ContainsFunc(s.server.Table(), func(r route.Route) bool { return r.Method == served.Method && r.Path == served.Path })
		if probe := served.Path == "/healthz" || served.Path == "/readyz"; guarded == probe {
			t.Errorf("%s %s: guarded is %v", served.Method, served.Path, guarded)
		}
	}
	s.Get("/healthz", "Host", "other.example").Want(http.StatusOK)
	s.Get("/readyz", "Host", "other.example").Want(http.StatusOK)
	s.Get("/nothing", "Host", "other.example").Want(http.StatusForbidden, `{"error":`)
	s.Get("/api/v1/nothing").Want(http.StatusNotFound, "no such call")
	s.Get("/api/v1/publish").Want(http.StatusMethodNotAllowed, "POST")

	if err := s.tracker.Close(); err != nil {
		t.Fatal(err)
	}
	s.Get("/readyz").Want(http.StatusServiceUnavailable)
}

func TestEveryRouteIsGuarded(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	callers := map[actor.Role]testkit.Caller{}
	for _, role := range []actor.Role{actor.Publisher, actor.Viewer, actor.Operator, actor.Admin} {
		callers[role] = s.as(role)
	}
	refused := map[actor.Role][]actor.Role{
		actor.Publisher: {actor.Viewer},
		actor.Viewer:    {actor.Publisher},
		actor.Operator:  {actor.Publisher, actor.Viewer},
		actor.Admin:     {actor.Publisher, actor.Viewer, actor.Operator},
	}
	admin, wrong := callers[actor.Admin], testkit.Caller{T: t, Base: s.Base, Token: "trk_WRONG"}
	for _, row := range s.server.Table() {
		path := strings.NewReplacer(":", "", "*", "x").Replace(row.Path)
		try := func(c testkit.Caller, headers ...string) testkit.Answer {
			return c.Do(row.Method, path, "", append(headers, "Accept", "application/json")...)
		}
		answer := try(admin, "Host", "other.example").Want(http.StatusForbidden, "--host")
		if policy := answer.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		try(admin, "Origin", "http://other.example").Want(http.StatusForbidden, "another site")
		try(admin, "Sec-Fetch-Site", "same-site").Want(http.StatusForbidden, "another site")

		large := httptest.NewRequestWithContext(t.Context(), row.Method, s.Base+path, http.NoBody)
		large.Header.Set("Authorization", "Bearer "+admin.Token)
		large.ContentLength = cmp.Or(row.MaxBody, route.DefaultMaxBody) + 1
		recorded := httptest.NewRecorder()
		if s.server.ServeHTTP(recorded, large); recorded.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("%s answered %d to too large a body", path, recorded.Code)
		}

		least := actor.Viewer
		if row.Act != "" {
			least = row.Act.Least()
		}
		roles, known := refused[least]
		switch {
		case !known:
			t.Errorf("%s has the least role %q", path, least)
		case row.Public:
			if !slices.Contains([]string{"/sign-in", "/sign-in/oidc", "/sign-in/oidc/callback", "/sign-out", "/static/*"}, row.Path) {
				t.Errorf("%s needs no sign-in", path)
			}
			continue
		case least == actor.Viewer && row.Method != http.MethodGet && row.Act != ops.ChangePassword && row.Path != "/team":
			t.Errorf("a viewer may %s %s", row.Method, path)
		}
		try(s.Caller).Want(http.StatusUnauthorized)
		try(wrong).Want(http.StatusUnauthorized, "wrong or was revoked")
		for role, caller := range callers {
			if answer := try(caller); slices.Contains(roles, role) {
				answer.Want(http.StatusForbidden, "needs the "+string(least)+" role")
			} else if answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden || answer.Status == http.StatusInternalServerError {
				t.Errorf("%s %s answered %d to the role %s: %s", row.Method, path, answer.Status, role, answer.Body)
			}
		}
	}
}

func TestBodyOfUnstatedSizeIsBounded(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	chunked := io.MultiReader(strings.NewReader(strings.Repeat(" ", route.DefaultMaxBody+1)))
	testkit.Must(s.as(actor.Operator).Try(http.MethodPost, "/api/v1/kills", chunked)).Want(http.StatusRequestEntityTooLarge, "1048576 bytes")
}

func TestOtherSitesMayOnlyLink(t *testing.T) {
	viewer := newSite(t, tracker.HandlerOptions{}).as(actor.Viewer)
	viewer.Get("/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate").Want(http.StatusOK)
	viewer.Get("/ws", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Upgrade", "websocket").Want(http.StatusForbidden)
	viewer.Post("/sign-out", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate").Want(http.StatusForbidden)
}

func TestHosts(t *testing.T) {
	viewer := newSite(t, tracker.HandlerOptions{Hosts: []string{"Tracker.Example:8080"}}).as(actor.Viewer)
	for host, status := range map[string]int{
		"localhost:1": http.StatusOK, "[::1]:8080": http.StatusOK, "192.0.2.7": http.StatusOK, "TRACKER.example.:443": http.StatusOK,
		"tracker.example.other.example": http.StatusForbidden, "localhost.other.example": http.StatusForbidden,
	} {
		viewer.Get("/api/v1/stats", "Host", host).Want(status)
	}
}

func TestBadAddressesAreRefused(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	for words, options := range map[string]tracker.HandlerOptions{
		"one plain name": {Hosts: []string{"https://tracker.example"}},
		"must look like": {PublicURL: "tracker.example"},
		"a plain path":   {Prefix: "/a/../b"},
	} {
		if _, err := s.tracker.Handler(options); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}
