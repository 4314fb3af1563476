package main

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

func (s *server) signIn(link string) string {
	form := url.Values{"link": {testkit.Must(url.Parse(strings.TrimSpace(link))).Query().Get("link")}}
	answer := testkit.Caller{T: s.t, Base: s.url}.Post("/sign-in", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	cookie, _, _ := strings.Cut(answer.Want(http.StatusSeeOther).Header.Get("Set-Cookie"), ";")
	return cookie
}

func TestLinkIsPrintedUntilSomeoneSignsIn(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), filepath.Join(t.TempDir(), "new folder")
	for run, wantLink := range []bool{true, true, false} {
		s := serve(t, data, "", "--amqp", v.URL)
		s.WaitForLine("tracker sign-in NAME")
		link := regexp.MustCompile(`http://\S+link=\w+`).FindString(s.Output())
		if (link != "") != wantLink {
			t.Fatalf("a link is wanted: %v\n%s", wantLink, s.Output())
		}
		if run == 1 {
			s.signIn(link)
		}
		if status := s.Terminate(); status != 0 {
			t.Fatalf("SIGTERM gave status %d", status)
		}
	}
}

func TestAccessCommandsWorkBesideAServer(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), "", "--amqp", testkit.NewVHost(t).URL)
	s.WaitForLine("tracker sign-in NAME")
	created := s.run("token", "create", "billing app", "--role", "Viewer").want(0)
	if !regexp.MustCompile(`^trk_\w{26}\n$`).MatchString(created.out + created.err) {
		t.Fatalf("the token is not alone in %q", created.out+created.err)
	}
	app := testkit.Caller{T: t, Base: s.Base, Token: strings.TrimSpace(created.out)}
	app.Get("/stats").Want(http.StatusOK)
	if listed := s.run("token", "list").want(0, "billing app  viewer").out; strings.Contains(listed, app.Token) {
		t.Error("the list shows the secret")
	}
	s.run("token", "revoke", "billing app").want(0)
	app.Get("/stats").Want(http.StatusUnauthorized)

	cookie := s.signIn(s.run("sign-in", "omar").want(0, s.url+"/sign-in?link=").out)
	s.Get("/audit.csv?action=all", "Cookie", cookie).Want(http.StatusOK, ",revoke,command line,viewer token for billing app", "operator link for omar")
	s.run("sign-out", "omar").want(0)
	s.Get("/stats", "Cookie", cookie).Want(http.StatusUnauthorized)
}

func TestMistakesGetOneSentence(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	s := serve(t, data, newToken(t, data), "--amqp", v.URL)
	file := filepath.Join(t.TempDir(), "file")
	testkit.Must(0, os.WriteFile(file, []byte("\n"), 0o600))
	secretURL := "amqp://app:hunter2@" + v.Addr + "/"
	start := func(flags ...string) []string {
		return append([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, flags...)
	}
	for words, args := range map[string][]string{
		"--amqp amqp://":       start(),
		"unexpected argument":  start(secretURL),
		"amqp:// or amqps://":  start("--amqp", "http"+strings.TrimPrefix(secretURL, "amqp")),
		"use one":              start("--amqp", secretURL, "--amqp-file", file),
		"file is empty":        start("--amqp-file", file),
		"no certificate":       start("--amqp", secretURL, "--ca-file", file),
		"soon":                 start("--amqp", secretURL, "--retry", "soon"),
		"is in use":            start("--amqp", secretURL, "--listen", strings.TrimPrefix(s.url, "http://")),
		"a host and a port":    start("--amqp", secretURL, "--listen", "8080"),
		"another Tracker":      start("--amqp", secretURL, "--data", data),
		"cannot use the data":  start("--amqp", secretURL, "--data", file),
		"the wire tap is off":  start("--amqp", secretURL, "--tap-grace", "1m"),
		"needs both":           start("--amqp", secretURL, "--tap", "127.0.0.1:0", "--tap-cert", file),
		"is not a size":        start("--amqp", secretURL, "--max-size", "1,5GB"),
		"check its unit":       start("--amqp", secretURL, "--max-size", "500"),
		"above zero":           start("--amqp", secretURL, "--retain", "0d"),
		"there is no ledger":   {"token", "list", "--data", t.TempDir()},
		"is not a role":        {"token", "create", "a", "--role", "root"},
		"no token has":         {"token", "revoke", "nobody"},
		"wrong or was revoked": {"messages", "--token", "trk_WRONG"},
		"no API token":         {"messages", "--token", ""},
		"--url must be":        {"messages", "--url", strings.TrimPrefix(s.url, "http://")},
		"nothing is selected":  {"kill", "--yes"},
		"queue is empty":       {"kill", "--yes", "--state", "dead", "--queue", ""},
		"--view is empty":      {"kill", "--yes", "--state", "dead", "--reason", "r", "--view", ""},
		"given twice":          {"kill", "--yes", "--vhost", "a", "--vhost", "b"},
	} {
		if got := s.run(args...); got.status == 0 || got.out != "" || strings.Count(got.err, "\n") != 1 ||
			!strings.Contains(got.err, words) || strings.Contains(got.err, "hunter2") {
			t.Errorf("%q: want one line with %q, got status %d and %q", args, words, got.status, got.out+got.err)
		}
	}
}

func TestStopIsBoundedWithAStalledClientAndBroker(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("billing", nil)
	relay, token := testkit.NewRelay(t, v.Addr), newToken(t, data)
	s := serve(t, data, token, "--amqp", v.URLVia(relay.Addr()))
	s.Post("/publish", `{"messages":[{"routing_key":"billing","body":"1"}]}`).Want(http.StatusOK)
	s.awaitStats(`"answered":1`)
	relay.Withhold(true)
	stalled := testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.url, "http://")))
	defer stalled.Close()
	testkit.Must(fmt.Fprintf(stalled, "POST /api/v1/publish HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: 9\r\n\r\n{", token))
	s.Post("/publish", `{"messages":[{"routing_key":"billing","body":"2"}]}`).Want(http.StatusOK)

	if status := s.Terminate(); status != 0 {
		t.Fatalf("SIGTERM gave status %d", status)
	}
	serve(t, data, token, "--amqp", v.URL).awaitStats(`"confirmed":2,"consumed"`)
}

func TestWireTapOverTLSAndABackup(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("billing", nil)
	files, trust := testkit.NewCertificate(t)
	token := newToken(t, data)
	s := serve(t, data, token, "--amqp", v.URL, "--tap", "127.0.0.1:0", "--tap-cert", files.CertFile, "--tap-key", files.KeyFile)
	tapURL := "amqps" + strings.TrimPrefix(v.URLVia(s.WaitForLine(`The wire tap is listening on (\S+)`)[1]), "amqp")
	client := testkit.Must(amqp.DialTLS(tapURL, trust))
	defer client.Close()
	testkit.Must(0, testkit.Must(client.Channel()).PublishWithContext(t.Context(), "", "billing", false, false, amqp.Publishing{MessageId: "order-1"}))
	s.awaitStats(`"unconfirmed":1`)
	s.Get("/connections").Want(http.StatusOK, `"tls":true`, `"published":1`)
	s.Get("/status").Want(http.StatusOK, `"ledger_failure":""`, `"gaps":[]`)

	restored := t.TempDir()
	s.run("backup", filepath.Join(restored, "ledger.db")).want(0)
	again := serve(t, restored, token, "--amqp", v.URL)
	again.run("messages").want(0, "order-1")
	again.Get("/status").Want(http.StatusOK, `"gaps":[{"from":`)
}

func TestStorageAndTapFlags(t *testing.T) {
	t.Parallel()
	var parsed commands
	testkit.Must(testkit.Must(newParser(t.Context(), &parsed)).Parse([]string{
		"serve", "--amqp", "amqp://one.invalid", "--retain", "2d", "--retain-failures", "Unlimited", "--max-size", "1.5 GiB",
		"--no-content", "cards, payroll", "--tap", "127.0.0.1:0", "--tap-body-limit", "1MB", "--tap-loopback-user", "none",
	}))
	got := testkit.Must(parsed.Serve.settings())
	if got.Retention != (ledger.Retention{Age: 48 * time.Hour, FailureAge: config.Unlimited, Bytes: 3 << 29}) ||
		!slices.Equal(got.NoContent, []string{"cards", "payroll"}) ||
		got.Tap.BodyLimit != 1e6 || got.Tap.LoopbackUsers == nil || len(got.Tap.LoopbackUsers) > 0 {
		t.Errorf("got %+v", got)
	}
	if users := loopbackUsers([]string{"", " ", " , "}); users != nil {
		t.Errorf("a blank gave %#v, not the default", users)
	}
}

func TestEachLoopbackUserOfAVariableIsGuarded(t *testing.T) {
	t.Setenv("TRACKER_TAP_LOOPBACK_USER", "guest, admin")
	var parsed commands
	testkit.Must(testkit.Must(newParser(t.Context(), &parsed)).Parse([]string{"serve", "--amqp", "amqp://one.invalid", "--tap", "127.0.0.1:0"}))
	got := testkit.Must(parsed.Serve.settings()).Tap.LoopbackUsers
	if !slices.Equal(got, []string{"guest, admin", "guest", "admin"}) {
		t.Errorf("got %q", got)
	}
}

func TestEveryFlagHasAVariable(t *testing.T) {
	t.Parallel()
	for _, command := range testkit.Must(newParser(t.Context(), &commands{})).Model.Leaves(false) {
		for _, flag := range command.Flags {
			// These say what one act applies to, which a variable left over from another command must not.
			if slices.Contains([]string{"note --replaces", "silence add --queue", "silence add --for", "import --vhost", "import --queue", "erase --kill-held",
				"jobs approve --override", "jobs approve --reveal"}, command.Path()+" --"+flag.Name) ||
				len(flag.Envs) == 0 && (flag.Name == "team" || flag.Name == "all-teams") {
				continue
			}
			if want := "TRACKER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); !slices.Equal(flag.Envs, []string{want}) {
				t.Errorf("%s --%s has the variables %v", command.Path(), flag.Name, flag.Envs)
			}
		}
	}
}

func TestURLsFromAVariableOrAFile(t *testing.T) {
	want := []string{"amqp://app:a,b#c@one.invalid/", "amqps://app:x@two.invalid/"}
	file := filepath.Join(t.TempDir(), "amqp")
	testkit.Must(0, os.WriteFile(file, []byte("\uFEFF# production\r\n"+want[0]+" \r\n\r\n"+want[1]), 0o600))
	for _, variables := range [][2]string{{strings.Join(want, ","), ""}, {strings.Join(want, " ") + "\n", ""}, {"", file}} {
		t.Setenv("TRACKER_AMQP", variables[0])
		t.Setenv("TRACKER_AMQP_FILE", variables[1])
		var parsed commands
		testkit.Must(testkit.Must(newParser(t.Context(), &parsed)).Parse([]string{"serve"}))
		if got := testkit.Must(parsed.Serve.settings()).AMQP; !slices.Equal(got, want) {
			t.Errorf("%q gave %q", variables, got)
		}
	}
}
