package environment

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestOnlyAFreshSummaryIsShownAndNeverTheToken(t *testing.T) {
	const token, good = "trk_s3cret", `{"dead":7,"level":"critical","alert":"Dead messages","health":"unwell"}`
	answers := map[string]string{
		"good": good, "echo": `{"dead":1,"level":"ok","alert":"` + token + `"}`,
		"empty": `{}`, "uncounted": `{"level":"ok"}`, "page": "<html>" + token, "large": good + strings.Repeat(" ", maxAnswer),
	}
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name := strings.TrimSuffix(r.URL.Path[1:], SummaryPath); {
		case name == "moved":
			http.Redirect(w, r, "/good"+SummaryPath, http.StatusTemporaryRedirect)
		case name == "revoked" || r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, token, http.StatusUnauthorized)
		case name == "cut":
			panic(http.ErrAbortHandler)
		default:
			_, _ = w.Write([]byte(answers[name]))
		}
	}))
	defer other.Close()
	want := map[string]string{
		"good": "&{7 critical Dead messages unwell}", "echo": "&{1 ok … unknown}", "moved": "<nil>answered with a redirect", "revoked": "<nil>refused the token", "cut": "<nil>gave no HTTP answer",
		"empty": "<nil>gave an answer that is not", "uncounted": "<nil>gave an answer that is not", "page": "<nil>gave an answer that is not", "large": "<nil>gave an answer that is not",
	}
	var targets []Target
	for name := range want {
		targets = append(targets, Target{name, other.URL + "/" + name, token})
	}
	w, now := NewWatcher(func() []Target { return targets }), time.Now()
	w.now = func() time.Time { return now }
	wantNothing := func(when string) {
		for _, s := range w.Statuses() {
			if s.Summary != nil || s.Why == "" {
				t.Errorf("%s: %+v", when, s)
			}
		}
	}
	wantNothing("before the first answer")
	w.askAll(t.Context())
	for _, s := range w.Statuses() {
		if got := fmt.Sprintf("%v%s", s.Summary, s.Why); !strings.HasPrefix(got, want[s.Name]) || strings.Contains(got, token) {
			t.Errorf("%s gave %s", s.Name, got)
		}
	}
	now = now.Add(staleAfter + time.Second)
	wantNothing("long after")
}
