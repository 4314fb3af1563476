package examples_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestExamplesWorkTogether(t *testing.T) {
	consume, publish, dashboard := testkit.Build(t, "examples/consume"), testkit.Build(t, "examples/publish"), testkit.Build(t, "examples/dashboard")
	t.Chdir(t.TempDir())
	env := []string{"AMQP_URL=" + testkit.NewVHost(t).URL}

	testkit.StartProcess(t, env, publish, "too early").WaitForLine(`\w+ is held: .*NO_ROUTE.*`)
	t.Chdir(t.TempDir())
	consumer := testkit.StartProcess(t, env, consume)
	consumer.WaitForLine(`Waiting for orders\.`)
	id := testkit.StartProcess(t, env, publish, `{"order":7}`).WaitForLine(`(\w+) confirmed`)[1]
	consumer.WaitForLine(id + ` is order 7`)
	if status := consumer.Terminate(); status != 0 {
		t.Fatalf("the consumer's exit status is %d", status)
	}

	link := testkit.StartProcess(t, env, dashboard, "-listen", "127.0.0.1:0").WaitForLine(`Sign in at (\S+)`)[1]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(page), `"/tracker/static/`) {
		t.Errorf("the link gave %s: %s", response.Status, page)
	}
}
