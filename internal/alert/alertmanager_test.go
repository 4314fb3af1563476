//go:build interop

package alert

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/testkit"
)

func TestARealAlertmanager(t *testing.T) {
	dir, address := t.TempDir(), testkit.FreeAddress(t)
	// With so short a timeout, an alert that Tracker left open-ended would resolve at once.
	config := filepath.Join(dir, "alertmanager.yml")
	testkit.OK(t, os.WriteFile(config, []byte("global: {resolve_timeout: 1ms}\nroute: {receiver: nobody}\nreceivers: [{name: nobody}]\n"), 0o600))
	caller := testkit.Caller{T: t, Base: "http://" + address}
	boot := func() *testkit.Process {
		p := testkit.StartProcess(t, nil, "prometheus-alertmanager", "--config.file", config, "--storage.path", dir, "--web.listen-address", address, "--cluster.listen-address=")
		testkit.Eventually(t, "Alertmanager", func() bool {
			answer, err := caller.Try(http.MethodGet, "/-/ready", http.NoBody)
			return err == nil && answer.Status == http.StatusOK
		})
		return p
	}
	await := func(want string) {
		t.Helper()
		testkit.Eventually(t, "Alertmanager to have "+want, func() bool {
			var active []string
			for _, a := range testkit.Decode[[]alertmanagerAlert](caller.Get("/api/v2/alerts")) {
				active = append(active, fmt.Sprint(a.Labels["environment"], " ", a.Labels["alertname"], " ", a.Labels["queue"], " ", a.Labels["severity"]))
			}
			slices.Sort(active)
			return strings.Join(active, "; ") == want
		})
	}

	alertmanager := boot()
	f := start(t, testkit.Must(NewWebhook(caller.Base, FormatAlertmanager, "prod", "https://ops.example")))
	f.now = f.now.Add(-time.Hour) // The fixture's clock runs fast, and must not get ahead of Alertmanager's.
	f.dead("Åse's", 1)
	f.dead("payments", 1)
	f.pass(time.Minute)
	await("prod dead-count payments warning; prod dead-count Åse's warning")
	f.dead("payments", 100)
	f.pass(time.Minute)
	const all = "prod dead-count payments critical; prod dead-count payments warning; prod dead-count Åse's warning"
	await(all)
	f.awaitSent()

	alertmanager.Kill()
	boot()
	f.restart()
	await(all)
	f.dead("payments", 0)
	f.pass(2 * time.Minute)
	await("prod dead-count Åse's warning")
	testkit.OK(t, f.In(team.Everything()).Test(t.Context(), "ada", "a test"))
	await("prod dead-count Åse's warning; prod test  info")
}
