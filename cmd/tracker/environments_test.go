package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestTheSwitcherShowsAnotherTracker(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	us := serve(t, t.TempDir(), configured, "--amqp", v.URL, "--api-tokens", "eu operator "+configured, "--retry", "none", "--check-every", "100ms", "--alert", "dead-count=1:1")
	us.Post("/publish", `{"messages":[{"routing_key":"nowhere","body":"1"}]}`).Want(http.StatusOK)
	testkit.Eventually(t, "the alert", func() bool { return strings.Contains(us.Get("/summary").Body, `"dead":1,"level":"critical"`) })

	const admin, member = "adminadminadminadminadmin", "membermembermembermember"
	file := writeFile(t, t.TempDir(), "t.yaml", fmt.Sprintf(`teams: {mail: {queues: mail}}
environments:
  - {name: prod-us, url: '%s/', token: %s}
  - {name: staging, url: '%[1]s', token: revoked}
`, us.url, configured))
	eu := serve(t, t.TempDir(), admin, "--amqp", v.URL, "--name", "prod-eu", "--config", file, "--api-tokens", "maria admin "+admin+"\nomar viewer:mail "+member)
	testkit.Eventually(t, "the answers", func() bool { return strings.Count(eu.Get("/environments").Body, "asked_at") == 2 })
	eu.run("environments").want(0, "prod-us", "critical: ", "refused the token")

	scoped := testkit.Caller{T: t, Base: eu.url, Token: member}
	for _, path := range []string{"/", "/api/v1/environments"} {
		if shown := scoped.Get(path).Want(http.StatusOK, "prod-us").Body; strings.Contains(shown, "1 dead") || strings.Contains(shown, "Dead messages: 1") {
			t.Errorf("%s shows a team's member the figures of every team", path)
		}
	}
	scoped.Get("/password").Want(http.StatusOK, "has no password")
	scoped.Get("/access").Want(http.StatusForbidden)

	b := browser.New(t)
	b.Open(strings.TrimSpace(eu.run("sign-in", "maria").want(0).out))
	b.Click("button.primary")
	b.WaitText(".connection", "Live")
	b.Click(".environments summary")
	b.WaitText(".environments li", "1 dead")
	b.WaitText(".environments li + li", "cannot be reached")
	b.Screenshot("environments")
	b.Resize(390, 600)
	b.Screenshot("environments-phone")
	if strings.Contains(browser.Eval[string](b, "document.documentElement.outerHTML"), configured) || strings.Contains(eu.Output(), configured) {
		t.Error("the token is shown")
	}
}
