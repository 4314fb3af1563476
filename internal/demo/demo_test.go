package demo_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/demo"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type api struct {
	t              *testing.T
	address, token string
}

func (a api) call(method, path, body string, answer any) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.address+"/api/v1/"+path, strings.NewReader(body))
	if err != nil {
		a.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		a.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 || json.Unmarshal(text, answer) != nil {
		a.t.Fatalf("%s %s: %s %s, %v", method, path, response.Status, text, err)
	}
}

func (a api) await(query string) {
	a.t.Helper()
	testkit.Eventually(a.t, "a message with "+query, func() bool {
		var list struct{ Messages []struct{ ID string } }
		a.call(http.MethodGet, "messages?limit=1&"+strings.ReplaceAll(query, " ", "+"), "", &list)
		return len(list.Messages) > 0
	})
}

// names lists a vhost's queues and exchanges, apart from the broker's own.
func names(v *testkit.VHost) (all []string) {
	for _, kind := range []string{"queues", "exchanges"} {
		var found []struct{ Name string }
		v.Management(http.MethodGet, kind+"/"+url.PathEscape(v.Name), nil, &found)
		for _, f := range found {
			if f.Name != "" && !strings.HasPrefix(f.Name, "amq.") {
				all = append(all, f.Name)
			}
		}
	}
	return all
}

func TestShopFailsIsCuredAndLeavesNothing(t *testing.T) {
	t.Parallel()
	v, temp := testkit.NewVHost(t), t.TempDir()
	// A queue of the user's own that has one of the demo's names.
	v.DeclareQueue("demo.billing", nil)
	v.Publish("", "demo.billing", amqp.Publishing{Body: []byte("mine")})
	keys := filepath.Join(t.TempDir(), "keys")
	if err := syscall.Mkfifo(keys, 0o600); err != nil {
		t.Fatal(err)
	}
	keyboard, err := os.OpenFile(keys, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	process := testkit.StartProcess(t, []string{"TRACKER_AMQP=" + v.URL, "TRACKER_MANAGEMENT=" + v.ManagementURL, "TMPDIR=" + temp},
		"sh", "-c", `exec "$0" demo --listen 127.0.0.1:0 --cure-after 0 <"$1"`, testkit.BuildTracker(t), keys)
	process.WaitForLine(`\s*http://127\.0\.0\.1:\d+/sign-in\S+`)
	printed := process.WaitForLine(`\s*export TRACKER_URL=(\S+) TRACKER_TOKEN=(\S+)`)
	a := api{t, printed[1], printed[2]}

	for _, query := range []string{
		"state=dead&q=503 Service", "state=dead&q=no exchange rate", "state=dead&q=nil pointer", "state=dead&q=NO_ROUTE",
		"state=dead&q=no exchange 'demo.2.loyalty'", "state=dead&queue=demo.2.emails&event=dead-lettered",
		"state=consumed&queue=demo.2.emails", "state=consumed&event=nacked", "state=consumed&q=deadlock", "event=skipped",
		"state=dead&queue=demo.2.payouts&event=retried&q=the bank timed out", "state=consumed&queue=demo.2.payouts&event=retried",
	} {
		a.await(query)
	}

	a.await("state=dead&key=order:1234")
	var flow struct {
		Steps []struct{ Service, State string }
	}
	a.call(http.MethodGet, "flow?key=order:1234", "", &flow)
	if got := fmt.Sprint(flow.Steps); !strings.HasPrefix(got, "[{checkout confirmed} {payments consumed}") || !strings.HasSuffix(got, "{warehouse confirmed} {courier-service dead}]") {
		t.Errorf("the flow of the first express order is %s", got)
	}

	if _, err := keyboard.WriteString("\n"); err != nil {
		t.Fatal(err)
	}
	process.WaitForLine(`The shop is cured.*`)
	var job struct {
		ID       string
		Total    int
		Outcomes map[string]int
	}
	a.call(http.MethodPost, "replays", `{"filter":{"state":"dead"},"reason":"cured","canary":false}`, &job)
	testkit.Eventually(t, "every replay to be consumed", func() bool {
		a.call(http.MethodGet, "replays/"+job.ID, "", &job)
		return job.Total > 0 && job.Outcomes["consumed"] == job.Total
	})

	testkit.Eventually(t, "the demo to stop, however often it is interrupted", func() bool {
		if strings.Contains(process.Output(), "Stopped.") {
			return true
		}
		process.Signal(os.Interrupt)
		return false
	})
	if status := process.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	files, _ := os.ReadDir(temp)
	if left := names(v); !slices.Equal(left, []string{"demo.billing"}) || v.Depth("demo.billing") != 1 || len(files) > 0 {
		t.Errorf("left %v on the broker and %v on disk", left, files)
	}
}

// screen passes on the lines that say whether the shop is cured.
type screen chan string

func (s screen) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("The shop is")) || bytes.HasPrefix(p, []byte("That did not")) {
		s <- string(p)
	}
	return len(p), nil
}

func TestShopCuresItselfAndEnterBreaksItAgain(t *testing.T) {
	t.Parallel()
	v, news := testkit.NewVHost(t), make(screen, 1)
	input, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, stop := context.WithTimeout(t.Context(), testkit.Timeout)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer input.Close()
		ended <- demo.Run(ctx, demo.Options{
			AMQP: []string{v.URL}, CureAfter: time.Millisecond,
			Serve: func(context.Context, http.Handler) error { return nil },
			Input: input, Output: news, Logger: slog.New(slog.DiscardHandler),
		})
	}()
	for i, want := range []string{"is cured", "is broken", "is cured"} {
		if i > 0 {
			_, _ = keyboard.Write([]byte("\n")) // It fails only if the demo has ended, which shows below.
		}
		select {
		case got := <-news:
			if !strings.Contains(got, want) || slices.Contains(names(v), "demo.loyalty") != (want == "is cured") {
				t.Errorf("got %q with %v, want %q", got, names(v), want)
			}
		case err := <-ended:
			t.Fatalf("the demo ended: %v", err)
		}
	}
	stop()
	if err := <-ended; err != nil || len(names(v)) > 0 {
		t.Errorf("it ended with %v, and left %v", err, names(v))
	}
}

func TestDemoSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	down := testkit.NewRelay(t, v.Addr)
	down.Refuse(true)
	_, unprivileged := v.AddUser(testkit.Permissions{})
	for want, broker := range map[string]string{"make demo": "", "cannot connect": v.URLVia(down.Addr()), "ACCESS_REFUSED": unprivileged} {
		process := testkit.StartProcess(t, []string{"TRACKER_AMQP=" + broker}, testkit.BuildTracker(t), "demo", "--listen", "127.0.0.1:0")
		if status, said := process.Wait(), process.Output(); status != 1 || !strings.Contains(said, want) || strings.Contains(said, "could not be deleted") {
			t.Errorf("status %d with %q, want %q", status, said, want)
		}
	}
}
