package web_test

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/testkit"
)

func TestLinkSurvivesPreviewsAndWorksOnce(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	code := s.linkCode("maria")
	for range 3 {
		if preview := s.Get("/sign-in?link="+code).Want(http.StatusOK, "maria"); preview.Header.Get("Set-Cookie") != "" {
			t.Fatal("a GET signed in")
		}
	}
	signIn := s.postForm("/sign-in", url.Values{"link": {code}})
	if set := testkit.Must(http.ParseSetCookie(signIn.Header.Get("Set-Cookie"))); !set.HttpOnly || set.SameSite != http.SameSiteLaxMode || set.Secure {
		t.Errorf("the cookie is %v", set)
	}
	cookie := session(signIn)
	s.Get("/", "Cookie", cookie).Want(http.StatusOK, "maria")
	s.Get("/api/v1/audit.csv?action=sign-in", "Cookie", cookie).Want(http.StatusOK, "\uFEFFat,id,", ",maria,", "browser 127.0.0.1")

	s.postForm("/sign-in", url.Values{"link": {code}}).Want(http.StatusUnauthorized, "already used")
	s.Get("/sign-in?link="+code).Want(http.StatusUnauthorized, "already used")
	s.Get("/sign-in?link="+code, "Cookie", cookie).Want(http.StatusSeeOther)

	s.Post("/sign-out", "", "Cookie", cookie).Want(http.StatusSeeOther)
	s.Get("/api/v1/stats", "Cookie", cookie).Want(http.StatusUnauthorized, "session has ended")
}

func TestSignInLeadsBackOnlyToTheDashboard(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	asked := testkit.Must(url.Parse(s.Get("/messages?q=a%26b").Want(http.StatusSeeOther).Header.Get("Location")))
	token := s.as(actor.Viewer).Token
	for next, want := range map[string]string{
		asked.Query().Get("next"): "/messages?q=a%26b",
		"//other.example":         "/", `/\other.example`: "/", "/\t/other.example": "/", "https://other.example/": "/", "": "/",
	} {
		if got := s.postForm("/sign-in", url.Values{"token": {" " + token + "\n"}, "next": {next}}).Want(http.StatusSeeOther).Header.Get("Location"); got != want {
			t.Errorf("next=%q led to %q, want %q", next, got, want)
		}
	}
	s.postForm("/sign-in", url.Values{"token": {"trk_WRONG"}}).Want(http.StatusUnauthorized, "wrong or was revoked")
	s.postForm("/sign-in", url.Values{"token": {s.as(actor.Publisher).Token}}).Want(http.StatusForbidden, "only publish")
}

func TestRevokingATokenClosesItsSessionsSocket(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	cookie := session(s.postForm("/sign-in", url.Values{"token": {s.as(actor.Viewer).Token}}))
	socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(s.Base, "http")+"/ws",
		http.Header{"Cookie": {cookie}, "Origin": {s.Base}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	defer socket.Close()

	beside := testkit.Must(auth.Open(t.Context(), s.data))
	defer beside.Close()
	testkit.Must(beside.RevokeToken(t.Context(), actor.Actor{Name: "test"}, "a viewer"))
	s.Get("/api/v1/stats", "Cookie", cookie).Want(http.StatusUnauthorized)

	for err = socket.SetReadDeadline(time.Now().Add(testkit.Timeout / 4)); err == nil; {
		_, _, err = socket.ReadMessage()
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		t.Error("the socket stayed open")
	}
}

func TestBehindAProxyUnderAPrefix(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{PublicURL: "https://ops.example/tracker/"})
	if got := s.Get("/tracker/messages", "Host", "ops.example").Want(http.StatusSeeOther).Header.Get("Location"); got != "/tracker/sign-in?next=%2Ftracker%2Fmessages" {
		t.Errorf("sent to %s", got)
	}
	// This proxy rewrites the Host, so only the public URL vouches for the origin.
	signIn := s.postForm("/tracker/sign-in", url.Values{"link": {s.linkCode("maria")}}, "Origin", "https://ops.example")
	if set := testkit.Must(http.ParseSetCookie(signIn.Header.Get("Set-Cookie"))); !set.Secure || set.Path != "/tracker/" || signIn.Header.Get("Location") != "/tracker/" {
		t.Errorf("got %v", signIn.Header)
	}
	s.Get("/tracker").Want(http.StatusSeeOther)
	s.Get("/tracker/", "Cookie", session(signIn)).Want(http.StatusOK, `"/tracker/static/`)
	s.Get("/tracker/api/v1/stats", "Cookie", session(signIn)).Want(http.StatusOK)
	s.Get("/api/v1/stats", "Cookie", session(signIn)).Want(http.StatusOK)
}
