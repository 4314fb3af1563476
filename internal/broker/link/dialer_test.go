package link

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/testkit"
)

func wantDialError(t *testing.T, address, vhost, words string) error {
	t.Helper()
	link, err := testkit.Must(NewDialer([]string{address}, Options{})).Dial(t.Context(), vhost, "", nil)
	if err == nil {
		link.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want %q and no password", err, words)
	}
	return err
}

func TestBadURLsNameTheCauseAndNotThePassword(t *testing.T) {
	for urls, words := range map[string]string{
		"u:s3cret@h":                           "must start with amqp://",
		"amqp://u:s3cret/x@h":                  "%2F",
		"amqp://u:12/s3cret@h":                 "%2F",
		"amqp://u:12#s3cret@h":                 "%23",
		"amqp://u:s3cret%zz@h":                 "%25",
		"amqp://u:s3cret":                      "not of the form",
		"amqp://u:s3cret@":                     "no host",
		"amqp://u:s3cret@h:70000":              "port",
		"amqp://h?heartbeat=s3cret":            "heartbeat",
		"amqp://h?auth_mechanism=s3cret":       "auth_mechanism",
		"amqp://h?cacertfile=ca.pem":           "amqps://",
		"amqps://h?certfile=c.pem":             "both certfile and keyfile",
		"amqps://h?cacertfile=missing.pem":     "cannot read cacertfile",
		"amqps://h?cacertfile=link.go":         "no PEM certificate",
		"amqp://u:s3cret@h/a,amqp://u:p@h/%2F": `AMQP URL 2: it names the vhost "/", but the first names "a"`,
	} {
		_, err := NewDialer(strings.Split(urls, ","), Options{})
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", urls, err, words)
		}
	}
	d := testkit.Must(NewDialer([]string{" AMQP://ops:p@ss@a/%2F\n", "amqps://b"}, Options{}))
	if d.VHost() != "/" || d.User() != "ops" {
		t.Errorf("vhost %q, user %q", d.VHost(), d.User())
	}
}

func TestDialErrorsAreInPlainWords(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	wrong := testkit.Must(url.Parse(v.URL))
	wrong.User = url.UserPassword(wrong.User.Username(), "s3cret")
	if err := wantDialError(t, wrong.String(), "", "password"); !errors.Is(err, ErrLogin) {
		t.Errorf("%v is not ErrLogin", err)
	}
	_, outsider := testkit.NewVHost(t).AddUser(testkit.Permissions{})
	for vhost, words := range map[string]string{v.Name: "refused for user", "missing": "not found"} {
		if err := wantDialError(t, outsider, vhost, words); !errors.Is(err, ErrVHost) {
			t.Errorf("%v is not ErrVHost", err)
		}
	}
	v.Management("PUT", "vhost-limits/"+url.PathEscape(v.Name)+"/max-connections", map[string]int{"value": 0}, nil)
	if err := wantDialError(t, v.URL, "", "connection limit"); errors.Is(err, ErrVHost) {
		t.Errorf("%v is not permanent", err)
	}

	_ = wantDialError(t, v.URLVia(testkit.Must(url.Parse(v.ManagementURL)).Host), "", "AMQP port")
	_ = wantDialError(t, "amqps://"+v.Addr, "", "does not speak TLS")
	silent := testkit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	_ = wantDialError(t, "amqp://"+silent.Addr().String()+"?connection_timeout=100", "", "did not answer in time")
	testkit.OK(t, silent.Close())
	_ = wantDialError(t, "amqp://"+testkit.FreeAddress(t), "", "connection refused")
}

func TestFailoverStaysWithTheLastGoodAddress(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	a, b := testkit.NewRelay(t, v.Addr), testkit.NewRelay(t, v.Addr)
	d := testkit.Must(NewDialer([]string{v.URLVia(a.Addr()), v.URLVia(b.Addr())}, Options{}))
	for i, step := range []struct {
		refuseA, refuseB bool
		want             *testkit.Relay
	}{{true, false, b}, {false, false, b}, {false, true, a}} {
		a.Refuse(step.refuseA)
		b.Refuse(step.refuseB)
		link, err := d.Dial(t.Context(), "", "", nil)
		testkit.OK(t, err)
		if link.Close(); link.Address() != step.want.Addr() {
			t.Errorf("step %d reached %s", i, link.Address())
		}
	}
	a.Refuse(true)
	_, err := d.Dial(t.Context(), "", "", nil)
	if err == nil || errors.Is(err, ErrLogin) || !strings.Contains(err.Error(), a.Addr()) || !strings.Contains(err.Error(), b.Addr()) {
		t.Errorf("got %v", err)
	}
}

func TestBackoff(t *testing.T) {
	var b Backoff
	for i := range 20 {
		if pause := b.next(); pause < 100*time.Millisecond || pause > 5*time.Second || i > 5 && pause < 2500*time.Millisecond {
			t.Errorf("pause %d is %v", i, pause)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.Wait(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if b.Reset(); b.next() > 200*time.Millisecond {
		t.Error("a long pause after Reset")
	}
}
