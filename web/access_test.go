package web_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func newTeamSite(t *testing.T, options tracker.HandlerOptions) *site {
	t.Parallel()
	return serve(t, tracker.Config{AMQP: []string{testkit.NewVHost(t).URL}, Data: t.TempDir(), Teams: map[string]tracker.Team{
		"mail": {Queues: []string{"mail*"}}, "payments": {Queues: []string{"pay*"}, Operators: []string{"pay-oncall"}},
	}}, options)
}

func (s *site) signIn(name, password string) testkit.Answer {
	return s.postForm("/sign-in", url.Values{"name": {name}, "password": {password}})
}

// lastCookie is the session's, which follows the browser's mark.
func lastCookie(signIn testkit.Answer) string {
	cookies := signIn.Want(http.StatusSeeOther).Header.Values("Set-Cookie")
	cookie, _, _ := strings.Cut(cookies[len(cookies)-1], ";")
	return cookie
}

func TestUsersAndTokensThroughTheAPI(t *testing.T) {
	s := newTeamSite(t, tracker.HandlerOptions{})
	admin := s.as(actor.Admin)
	admin.Base += "/api/v1"
	admin.Post("/users", `{"name":"vera","teams":["paid"],"password":"`+password+`"}`).Want(http.StatusBadRequest, "use mail, payments")
	admin.Post("/users", `{"name":"vera","teams":["mail"],"password":"`+password+`"}`).Want(http.StatusNoContent)
	cookie := lastCookie(s.signIn("vera", password))
	admin.Post("/users/change", `{"name":"Vera","role":"admin"}`).Want(http.StatusNoContent)
	s.Get("/api/v1/users", "Cookie", cookie).Want(http.StatusUnauthorized)
	s.Get("/api/v1/users", "Cookie", lastCookie(s.signIn("vera", password))).Want(http.StatusForbidden, "in all of Tracker")
	admin.Get("/users").Want(http.StatusOK, `"name":"vera","role":"admin","teams":["mail"]`, "last_used")
	admin.Post("/users/change", `{"name":"vera","teams":[]}`).Want(http.StatusNoContent)
	admin.Post("/users/remove", `{"name":"vera"}`).Want(http.StatusConflict, "last admin")

	made := admin
	made.Token = testkit.Decode[struct{ Token string }](admin.Post("/tokens", `{"name":"shop","role":"admin"}`)).Token
	made.Post("/users/reset", `{"name":"vera","password":"another long one"}`).Want(http.StatusNoContent)
	listed := testkit.Decode[struct{ Tokens []struct{ ID, Name string } }](admin.Get("/tokens")).Tokens[1]
	admin.Post("/tokens/"+listed.ID+"/change", `{"role":"viewer"}`).Want(http.StatusNoContent)
	made.Get("/tokens").Want(http.StatusForbidden, "shop via a admin has the viewer role")
	admin.Post("/tokens/"+listed.ID+"/revoke", "").Want(http.StatusNoContent)
	made.Get("/summary").Want(http.StatusUnauthorized)
	audit := admin.Get("/audit.csv?action=all").Want(http.StatusOK,
		"viewer in mail user for vera", "admin in mail user for vera, in place of viewer in mail", "a new password for vera", ",shop via a admin,").Body
	if strings.Contains(audit, made.Token) || strings.Contains(audit, password) {
		t.Error("the audit trail has a secret")
	}
}

func TestTheAdminPageAndChangingAPassword(t *testing.T) {
	s := newTeamSite(t, tracker.HandlerOptions{})
	testkit.OK(t, s.beside().AddUser(t.Context(), actor.Actor{}, actor.In("omar", actor.Admin), password))
	elsewhere, b := lastCookie(s.signIn("omar", password)), browser.New(t)
	b.AllowError(`400|409`)
	arriveAt := func(selector string) {
		b.WaitFor(`document.readyState === "complete" && !!document.querySelector("` + selector + `")`)
	}
	b.Open(s.Base + "/access")
	b.Type("[name=name]", "omar")
	b.Type("[name=password]", password+"\r")
	arriveAt("#users")

	b.Click("#users .adding summary")
	b.Type("#users .adding [name=name]", "<b>vera</b>")
	b.Type("#users .adding [name=password]", password+"\r")
	b.WaitText("#users .mistake", "either all of Tracker or some teams")
	b.Click("#users .adding [name=everything]")
	b.Click("#users .adding [value=payments]")
	if kept := browser.Eval[string](b, "JSON.stringify(sessionStorage)"); strings.Contains(kept, password) {
		t.Error("the password is kept as a draft")
	}
	b.Click("#users .adding button")
	b.WaitText("main [role=status]", "Added <b>vera</b>")
	b.WaitText("#users .holder summary", "payments")

	b.Click("#tokens .adding summary")
	b.Click("#tokens .adding [value=mail]")
	b.Type("#tokens .adding [name=name]", "shop\r")
	b.WaitText("#tokens", "shop via omar")
	secret := b.Text("#secret")
	if who := testkit.Must(s.beside().IdentifyToken(t.Context(), secret)); !who.SamePerson("OMAR") || who.Roles() != "the viewer role in mail" {
		t.Errorf("the token is of %v", who)
	}
	const own = "#users .holder + .holder "
	b.Click(own + "summary")
	b.Click(own + ".remove [type=checkbox]")
	b.Click(own + ".remove button")
	b.WaitText(own+".mistake", "last admin")
	b.Screenshot("access")
	b.Resize(390, 1400)
	b.Screenshot("access-phone")
	if page := s.Get("/access", "Cookie", elsewhere).Want(http.StatusOK, "shop via omar").Body; strings.Contains(page, secret) {
		t.Error("the token is shown again")
	}

	b.Open(s.Base + "/password")
	change := func(old string) {
		b.Type("[name=old_password]", old)
		b.Type("[name=password]", "another long one")
		b.Type("[name=again]", "another long one\r")
	}
	change("wrong")
	arriveAt("[role=alert]")
	b.WaitText("[role=alert]", "old password is wrong")
	b.Screenshot("password")
	change(password)
	arriveAt("[role=status]")
	b.WaitText("[role=status]", "password is changed")
	s.Get("/api/v1/users", "Cookie", elsewhere).Want(http.StatusUnauthorized)
	s.signIn("omar", "another long one").Want(http.StatusSeeOther)
}

func TestATeamsGroupSignsIn(t *testing.T) {
	p := newProvider(t)
	s := newTeamSite(t, tracker.HandlerOptions{PublicURL: "https://ops.example", OIDC: tracker.OIDC{Issuer: p.url, ClientID: "tracker", ClientSecret: clientSecret}})
	for groups, status := range map[string]int{"pay-oncall": http.StatusSeeOther, "staff": http.StatusForbidden} {
		left := s.Get("/sign-in/oidc")
		callback := p.grant(testkit.Must(url.Parse(left.Header.Get("Location"))).Query(), `{"groups":"`+groups+`"}`)
		s.Get(strings.TrimPrefix(callback, "https://ops.example"), "Cookie", session(left)).Want(status)
	}
	s.as(actor.Admin).Get("/api/v1/audit.csv?action=sign-in").Want(http.StatusOK, "operator in payments for maria@example.com")
}
