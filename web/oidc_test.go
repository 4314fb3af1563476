package web_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

const password = "correct horse battery"

// beside opens the site's credentials as the command line does.
func (s *site) beside() *auth.Service {
	access := testkit.Must(auth.Open(s.T.Context(), s.data))
	s.T.Cleanup(func() { testkit.Must(0, access.Close()) })
	return access
}

func TestSignInFromABrowserUnderASubPath(t *testing.T) {
	p, front := newProvider(t), httptest.NewUnstartedServer(nil)
	defer front.Close()
	// The provider is at 127.0.0.1, so the browser comes back from another site.
	public := "http://" + strings.Replace(front.Listener.Addr().String(), "127.0.0.1", "localhost", 1) + "/tracker"
	s := newSite(t, tracker.HandlerOptions{PublicURL: public, OIDC: p.config()})
	front.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(testkit.Must(url.Parse(s.Base))) }}
	front.Start()
	access, b := s.beside(), browser.New(t)
	b.AllowError(`401|WebSocket`)
	testkit.Must(0, access.AddUser(t.Context(), actor.Actor{}, actor.Actor{Name: "omar", Role: actor.Admin}, password))

	// A step that begins while a page is still loading can lose its element.
	arriveAt := func(selector string) {
		b.WaitFor(`document.readyState === "complete" && !!document.querySelector("` + selector + `")`)
	}
	b.Open(public + "/jobs")
	b.Screenshot("sign-in-choices")
	b.Click(`a[href*="/sign-in/oidc"]`)
	arriveAt("#allow")
	b.Click("#allow")
	arriveAt(".menu")
	b.WaitFor(`location.pathname === "/tracker/jobs"`)
	b.Click(".menu summary")
	b.WaitText(".menu", "maria@example.com · operator")
	b.Click(`form[action$="/sign-out"] button`)

	arriveAt("[name=name]")
	b.Type("[name=name]", "Omar")
	b.Type("[name=password]", "wrong\r")
	arriveAt("[role=alert]")
	b.WaitText("[role=alert]", "name or password is wrong")
	b.Resize(390, 800)
	b.Click("details summary")
	b.Screenshot("sign-in-wrong")
	b.Resize(1440, 900)
	b.Type("[name=password]", password+"\r")
	b.WaitText(".connection", "Live")
	testkit.Must(0, access.RemoveUser(t.Context(), actor.Actor{}, "omar"))
	b.WaitFor(`document.querySelector(".connection")?.textContent !== "Live"`)
}

func TestOnlyAValidTokenWithANamedGroupGetsIn(t *testing.T) {
	p := newProvider(t)
	s := newSite(t, tracker.HandlerOptions{PublicURL: "https://ops.example", OIDC: p.config()})
	begin := func(claims string) (callback, cookie string) {
		left := s.Get("/sign-in/oidc?next=//other.example")
		return strings.TrimPrefix(p.grant(testkit.Must(url.Parse(left.Header.Get("Location"))).Query(), claims), "https://ops.example"), session(left)
	}
	for claims, want := range map[string]string{
		`{"groups":"staff"}`:                           "viewer for maria@example.com",
		`{"groups":["staff","cn=root,dc=example"]}`:    "admin for maria@example.com",
		`{"email_verified":false}`:                     "operator for u7",
		`{"email":null,"preferred_username":"=maria"}`: "operator for =maria",

		`{"email_verified":null,"preferred_username":"m@corp"}`:                                                        "operator for m@corp",
		`{"email_verified":null,"email":"e@corp","xms_edov":true}`:                                                     "operator for e@corp",
		`{"groups":null,"email_verified":null,"userinfo":{"groups":["staff"],"email":"x@corp","email_verified":true}}`: "viewer for u7",
		`{"groups":null,"email":null,"userinfo":{"groups":["staff"],"email":"o@corp","email_verified":true}}`:          "viewer for o@corp",
	} {
		callback, cookie := begin(claims)
		back := s.Get(callback, "Cookie", cookie)
		set := testkit.Must(http.ParseSetCookie(back.Want(http.StatusSeeOther).Header.Values("Set-Cookie")[1]))
		if !set.Secure || set.MaxAge != 12*60*60 || back.Header.Get("Location") != "/" {
			t.Errorf("got %v", back.Header)
		}
		s.Get("/api/v1/audit.csv?action=sign-in", "Cookie", set.Name+"="+set.Value).Want(http.StatusOK, want+", OIDC subject")
		s.Get(callback, "Cookie", cookie).Want(http.StatusUnauthorized, "could not be used")
	}
	for _, claims := range []string{
		`{"groups":null}`, `{"groups":[""]}`, `{"groups":["On-Call","on-call ","on-call-2","/on-call","dc=example"]}`,
		`{"groups":"staff,on-call"}`, `{"groups":{"staff":1}}`, `{"groups":null,"Groups":["staff"]}`,
	} {
		callback, cookie := begin(claims)
		s.Get(callback, "Cookie", cookie).Want(http.StatusForbidden, "in no group")
	}
	for _, claims := range []string{
		`{"nonce":"other"}`, `{"nonce":null}`, `{"aud":"other"}`, `{"aud":["tracker","other"],"azp":"other"}`,
		`{"iss":"https://other.example"}`, `{"exp":1}`, `{"another_key":true}`, `{"email":"a\u001b[2J"}`,
		`{"groups":null,"userinfo":{"sub":"u8","groups":["staff"]}}`,
	} {
		callback, cookie := begin(claims)
		s.Get(callback, "Cookie", cookie).Want(http.StatusUnauthorized, "could not be used")
	}

	callback, cookie := begin(`{"groups":null,"_claim_names":{"groups":"src1"},"_claim_sources":{"src1":{"endpoint":"https://graph.invalid"}}}`)
	s.Get(callback, "Cookie", cookie).Want(http.StatusForbidden, "so many groups")

	mine, cookie := begin(`{}`)
	theirs, _ := begin(`{}`)
	s.Get(theirs, "Cookie", cookie).Want(http.StatusUnauthorized, "another browser")
	stolen, _, _ := strings.Cut(theirs, "&")
	_, state, _ := strings.Cut(mine, "&")
	s.Get(stolen+"&"+state, "Cookie", cookie).Want(http.StatusUnauthorized, "could not be used")
	s.Get(mine+"&error=access_denied", "Cookie", cookie).Want(http.StatusUnauthorized, "did not sign you in")
}

func TestOtherWaysInWorkWhileTheProviderIsDown(t *testing.T) {
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	s := newSite(t, tracker.HandlerOptions{PublicURL: "https://ops.example", OIDC: (&provider{url: down.URL}).config()})
	s.Get("/sign-in/oidc").Want(http.StatusBadGateway, "tracker sign-in NAME")
	s.postForm("/sign-in", url.Values{"link": {s.linkCode("maria")}}).Want(http.StatusSeeOther)
}

func TestARoleByAddressNeedsAVerifiedOne(t *testing.T) {
	p := newProvider(t)
	config := p.config()
	config.GroupsClaim, config.Admins = "email", []string{"maria@example.com"}
	s := newSite(t, tracker.HandlerOptions{PublicURL: "https://ops.example", OIDC: config})
	for verified, status := range map[string]int{"true": http.StatusSeeOther, "false": http.StatusForbidden, "null": http.StatusForbidden} {
		left := s.Get("/sign-in/oidc")
		callback := p.grant(testkit.Must(url.Parse(left.Header.Get("Location"))).Query(), `{"email_verified":`+verified+`}`)
		s.Get(strings.TrimPrefix(callback, "https://ops.example"), "Cookie", session(left)).Want(status)
	}
}
