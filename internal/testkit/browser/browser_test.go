package browser_test

import (
	"bytes"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, page string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/audit" {
			w.Header().Set("Content-Disposition", `attachment; filename="audit.csv"`)
			_, _ = io.WriteString(w, "at,id\n")
			return
		}
		_, _ = io.WriteString(w, "<!doctype html>"+page)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestDrivesAPage(t *testing.T) {
	url := serve(t, `<form><input name="q"></form><a href="/audit">CSV</a><p></p>
		<script>document.querySelector("p").textContent = location.search</script>`)
	b := browser.New(t)
	b.Open(url)
	b.Type("input", "dead\r")
	b.WaitText("p", "q=dead")
	if got := b.Text("p"); got != "?q=dead" {
		t.Errorf("the page says %q", got)
	}
	if got := browser.Eval[int](b, "Promise.resolve(innerWidth)"); got != 1440 {
		t.Errorf("the viewport is %d wide, want 1440", got)
	}
	for range 2 {
		if name, content := b.Download("a"); name != "audit.csv" || string(content) != "at,id\n" {
			t.Errorf("downloaded %q holding %q", name, content)
		}
	}
	picture, err := os.ReadFile(b.Screenshot("testkit"))
	if err != nil {
		t.Fatal(err)
	}
	if size, err := png.DecodeConfig(bytes.NewReader(picture)); err != nil || size.Width != 1440 {
		t.Errorf("the screenshot is %d wide (%v), want 1440", size.Width, err)
	}
}

// recorder keeps a test's errors instead of failing it.
type recorder struct {
	testing.TB

	errors []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func TestPageErrorsFailTheTest(t *testing.T) {
	url := serve(t, `<script>console.log("chatter"); console.error("excused"); console.error("logged"); throw new Error("thrown")</script>`)
	var r recorder
	t.Run("page", func(t *testing.T) {
		r.TB = t
		b := browser.New(&r)
		b.AllowError("excused")
		b.Open(url)
	})
	if len(r.errors) != 2 || !strings.Contains(r.errors[0], "logged") || !strings.Contains(r.errors[1], "thrown") {
		t.Errorf("got %q, want the logged error and the thrown one", r.errors)
	}
}
