package main

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tracker/tracker/internal/testkit"
)

func TestPeopleGetInWhileTheLedgerCannotWrite(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	shell{t: t, input: password}.run("user", "add", "omar", "--role", "operator", "--data", data).want(0)
	s := serve(t, data, configured, "--amqp", testkit.NewVHost(t).URL, "--api-tokens", "ci admin "+configured)
	s.WaitForLine("tracker sign-in NAME")
	browser, login := testkit.Caller{T: t, Base: s.url}, url.Values{"name": {"omar"}, "password": {password}}
	link := testkit.Must(url.Parse(strings.TrimSpace(s.run("sign-in", "maria").want(0).out))).Query()
	earlier := sessionOf(s.postSignIn(login))
	allowFilesOf := func(size uint64) {
		testkit.Must(0, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}

	allowFilesOf(0)
	omar, maria := sessionOf(s.postSignIn(login)), sessionOf(s.postSignIn(link))
	testkit.Eventually(t, "the page to say why", func() bool { return strings.Contains(browser.Get("/", "Cookie", omar).Body, "cannot write") })
	browser.Get("/", "Cookie", earlier).Want(http.StatusOK, "cannot write", "room")
	browser.Get("/sign-in").Want(http.StatusOK, "You can still sign in", "Free some room")
	s.postSignIn(link).Want(http.StatusUnauthorized, "already used")
	browser.Get("/", "Cookie", omar).Want(http.StatusOK, "cannot write", "· viewer")
	browser.Post("/sign-out", "", "Cookie", earlier).Want(http.StatusSeeOther)
	browser.Get("/session", "Cookie", earlier).Want(http.StatusSeeOther)

	allowFilesOf(unix.RLIM_INFINITY)
	testkit.Eventually(t, "the full role", func() bool { return strings.Contains(browser.Get("/", "Cookie", maria).Body, "· operator") })
	s.Get("/audit.csv?action=sign-in").Want(http.StatusOK, "operator link for maria")
	browser.Get("/", "Cookie", omar).Want(http.StatusOK, "· operator")
	browser.Get("/session", "Cookie", earlier).Want(http.StatusSeeOther)
	s.postSignIn(link).Want(http.StatusUnauthorized)
}
