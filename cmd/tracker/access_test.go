package main

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/testkit"
)

const (
	password   = "# correct horse battery"
	configured = "0123456789abcdef0123456789abcdef"
)

func (s *server) postSignIn(form url.Values) testkit.Answer {
	s.t.Helper()
	return testkit.Caller{T: s.t, Base: s.url}.Post("/sign-in", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

func sessionOf(signIn testkit.Answer) string {
	cookies := signIn.Want(http.StatusSeeOther).Header.Values("Set-Cookie")
	cookie, _, _ := strings.Cut(cookies[len(cookies)-1], ";")
	return cookie
}

func TestUsersFromATerminal(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	shell{t: t, input: "\uFEFF" + password + "\r\n"}.run("user", "add", "omar", "--role", "admin", "--data", data).want(0)
	s := serve(t, data, "", "--amqp", testkit.NewVHost(t).URL, "--api-tokens", "omar viewer "+configured)
	if s.WaitForLine("tracker sign-in NAME"); strings.Contains(s.Output(), "link=") {
		t.Error("an admin's link was logged, though there is a user")
	}
	s.run("user", "add", "eve").want(1, "12 to 256 characters")
	s.input = "another long password"
	current := password
	for _, change := range [][]string{{"role", "omar", "viewer"}, {"reset", "omar"}, {"remove", "omar"}} {
		cookie := sessionOf(s.postSignIn(url.Values{"name": {"omar"}, "password": {current}}))
		socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(s.url, "http")+"/ws", http.Header{"Cookie": {cookie}})
		testkit.Must(0, err)
		s.run(append([]string{"user"}, change...)...).want(0, "signed out", "token in that name still works")
		for err = socket.SetReadDeadline(time.Now().Add(testkit.Timeout / 4)); err == nil; {
			_, _, err = socket.ReadMessage()
		}
		if os.IsTimeout(err) {
			t.Errorf("the socket stayed open after %q", change)
		}
		_, _ = response.Body.Close(), socket.Close()
		if change[0] == "reset" {
			s.run("user", "list").want(0, "omar  viewer")
			s.postSignIn(url.Values{"name": {"omar"}, "password": {password}}).Want(http.StatusUnauthorized)
			current = s.input
		}
	}
	s.postSignIn(url.Values{"name": {"omar"}, "password": {current}}).Want(http.StatusUnauthorized)
}

func TestServingTLSAndRenewingTheCertificate(t *testing.T) {
	t.Parallel()
	files, trust := testkit.NewCertificate(t)
	s := serve(t, t.TempDir(), configured, "--amqp", testkit.NewVHost(t).URL, "--api-tokens", "ci viewer "+configured,
		"--tls-cert", files.CertFile, "--tls-key", files.KeyFile)
	address := strings.TrimPrefix(s.url, "https://")
	s.run("messages").want(1, "--url-ca-file")
	s.run("messages", "--url-ca-file", files.CAFile).want(0)
	s.run("health", "--listen", address, "--tls-cert", files.CertFile).want(0)
	wantSecureCookie := func(trust *tls.Config) {
		t.Helper()
		r := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/sign-in", strings.NewReader("token="+configured)))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		answer, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(r)
		testkit.Must(0, err)
		defer answer.Body.Close()
		if !answer.Cookies()[0].Secure {
			t.Error("the cookie is not Secure")
		}
	}
	renewed, newTrust := testkit.NewCertificate(t)
	testkit.Must(0, os.Rename(renewed.CertFile, files.CertFile))
	wantSecureCookie(trust)
	pasted := strings.ReplaceAll("\uFEFF  "+string(testkit.Must(os.ReadFile(renewed.KeyFile))), "\n", "\r  ")
	testkit.Must(0, os.WriteFile(renewed.KeyFile, []byte(pasted), 0o600))
	testkit.Must(0, os.Rename(renewed.KeyFile, files.KeyFile))
	wantSecureCookie(newTrust)
}

func TestAccessFromVariablesAndFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	testkit.Must(0, os.WriteFile(file, []byte("\uFEFF# applications\r\n\r\n billing  app\tPublisher "+configured+" \r\n"), 0o600))
	for name, value := range map[string]string{
		"AMQP": "amqp://one.invalid", "API_TOKENS_FILE": file, "CAPTURE": "billing.dlq,mail.dlq?vhost=shop", "READ_ONLY": "true",
		"OIDC_ISSUER": "https://login.invalid", "OIDC_CLIENT_SECRET": "#secret\n", "OIDC_ADMINS": "cn=root,dc=example; on call",
	} {
		t.Setenv("TRACKER_"+name, value)
	}
	var parsed commands
	testkit.Must(testkit.Must(newParser(t.Context(), &parsed)).Parse([]string{"serve"}))
	config, oidc := testkit.Must(parsed.Serve.settings()), testkit.Must(parsed.Serve.oidc())
	if !reflect.DeepEqual(config.Tokens, []auth.ConfiguredToken{{Name: "billing app", Role: actor.Publisher, Secret: configured}}) ||
		!slices.Equal(config.Capture, []string{"billing.dlq", "mail.dlq?vhost=shop"}) || !config.ReadOnly ||
		!slices.Equal(oidc.Admins, []string{"cn=root,dc=example", "on call"}) || oidc.ClientSecret != "#secret" {
		t.Errorf("got %+v and %+v", config, oidc)
	}
}

func TestMistakesInAccessAreFoundBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	files, _ := testkit.NewCertificate(t)
	other, _ := testkit.NewCertificate(t)
	const oidc = "--oidc-client-id a --public-url https://ops.invalid --oidc-issuer "
	for flags, words := range map[string]string{
		"--api-tokens " + configured:                                   "NAME ROLE SECRET",
		"--oidc-admins root":                                           "OIDC is off",
		"--oidc-issuer https://login.invalid":                          "--public-url",
		oidc + "https://login.invalid":                                 "nobody in",
		oidc + "http://login.invalid --oidc-admins root":               "https URL",
		"--trusted-proxy nginx":                                        "an IP address or a network",
		"--trusted-proxy 0.0.0.0/0":                                    "every address",
		"--tls-key " + files.KeyFile:                                   "needs both",
		"--tls-cert " + files.CertFile + " --tls-key " + other.KeyFile: "does not match",
	} {
		// Were the mistake missed, the address would be the next to be refused.
		err := run(t.Context(), append([]string{"serve", "--amqp", "amqp://one.invalid", "--listen", "none"}, strings.Fields(flags)...))
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), configured) {
			t.Errorf("%s gave %v", flags, err)
		}
	}
}

func TestAConnectionPastTheLimitIsRefusedInWords(t *testing.T) {
	t.Parallel()
	limit := &connectionLimit{most: 2}
	server := httptest.NewUnstartedServer(limit.refuse(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	server.Config.ConnContext, server.Config.ConnState = limit.admit, limit.release
	server.Start()
	defer server.Close()
	var idle [2]net.Conn
	for i := range idle {
		idle[i] = testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String()))
		defer idle[i].Close()
	}
	caller := testkit.Caller{T: t, Base: server.URL}
	caller.Get("/").Want(http.StatusServiceUnavailable, "limit of 2 HTTP connections")
	caller.Get("/healthz").Want(http.StatusOK)
	testkit.Must(0, idle[0].Close())
	testkit.Eventually(t, "room", func() bool { return limit.open.Load() == 1 })
	caller.Get("/").Want(http.StatusOK)
}
