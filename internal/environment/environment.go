// Package environment watches other Trackers, for the switcher in the top bar. It asks in the background, so no page waits for one.
package environment

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/secreturl"
	"github.com/tracker/tracker/internal/verdict"
)

const (
	// SummaryPath is where a Tracker answers with its Summary.
	SummaryPath = "/api/v1/summary"

	askEvery  = 10 * time.Second
	askLimit  = 5 * time.Second
	maxAnswer = 64 << 10
	// staleAfter is well past the time by which a newer answer, or a failure, is due.
	staleAfter = 3 * askEvery
)

// Target is another Tracker, and a token that may read it.
type Target struct{ Name, URL, Token string }

// Summary is a Tracker's state in brief.
type Summary struct {
	Dead int `json:"dead"`
	// Level and Alert are of the worst alert that is firing. With none, Level is alert.OK.
	Level alert.Level `json:"level"`
	Alert string      `json:"alert"`
	// Health tells a Tracker that has seen no trouble from one that cannot see.
	Health verdict.State `json:"health"`
}

// Status is what is known of another Tracker.
type Status struct {
	Name, URL string
	// Summary is nil unless a fresh one is known. Why then says why, unless the reader may not see summaries.
	Summary *Summary
	Why     string
	// At is when it was last asked, or zero.
	At message.Instant
}

// Watcher keeps the latest answers. It is safe for concurrent use, and a nil one has no environments.
type Watcher struct {
	targets func() []Target
	client  *http.Client
	now     func() time.Time
	changed chan struct{}

	mu     sync.Mutex
	latest map[Target]Status
}

// NewWatcher watches the targets that are configured at each moment, while Run runs.
func NewWatcher(targets func() []Target) *Watcher {
	return &Watcher{targets: targets, now: time.Now, changed: make(chan struct{}, 1), latest: map[Target]Status{}, client: &http.Client{
		Timeout:   askLimit,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: maxAnswer},
		// The token goes only to the address that was configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Refresh has the targets asked without delay, as after a reload.
func (w *Watcher) Refresh() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// Run asks every target again and again, until ctx ends.
func (w *Watcher) Run(ctx context.Context) error {
	for {
		w.askAll(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-w.changed:
		case <-time.After(askEvery):
		}
	}
}

func (w *Watcher) askAll(ctx context.Context) {
	targets := w.targets()
	var asking sync.WaitGroup
	for _, target := range targets {
		asking.Go(func() {
			summary, why := w.ask(ctx, target)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.latest[target] = Status{Summary: summary, Why: why, At: message.InstantOf(w.now())}
		})
	}
	asking.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for target := range w.latest {
		if !slices.Contains(targets, target) {
			delete(w.latest, target)
		}
	}
}

// ask quotes nothing of a failed answer, which may repeat the request.
func (w *Watcher) ask(ctx context.Context, target Target) (_ *Summary, why string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.URL+SummaryPath, http.NoBody)
	if err != nil {
		return nil, "has a URL that cannot be used"
	}
	request.Header.Set("Authorization", "Bearer "+target.Token)
	request.Header.Set("Accept", "application/json")
	answer, err := w.client.Do(request)
	if err != nil {
		return nil, secreturl.Unanswered(err, askLimit)
	}
	defer answer.Body.Close()
	switch code := answer.StatusCode; {
	case code == http.StatusUnauthorized:
		return nil, "refused the token"
	case code == http.StatusForbidden:
		return nil, "refused: the token needs the viewer role, and the URL a name that it answers to"
	case code == http.StatusNotFound:
		return nil, "has no summary: check the URL, or upgrade it"
	case code/100 == 3:
		return nil, "answered with a redirect, which is not followed; configure the final URL"
	case code != http.StatusOK:
		return nil, fmt.Sprintf("answered %d %s", code, http.StatusText(code))
	}
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxAnswer+1))
	if err != nil {
		return nil, secreturl.Unanswered(err, askLimit)
	}
	summary := Summary{Dead: -1}
	if len(body) > maxAnswer || json.Unmarshal(body, &summary) != nil || summary.Dead < 0 ||
		!slices.Contains([]alert.Level{alert.OK, alert.Warning, alert.Critical}, summary.Level) {
		return nil, "gave an answer that is not Tracker's"
	}
	summary.Alert = fmt.Sprintf("%.200s", strings.ReplaceAll(summary.Alert, target.Token, "…"))
	return &summary, ""
}

// Statuses lists the environments in the configuration's order.
func (w *Watcher) Statuses() (all []Status) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, target := range w.targets() {
		status, asked := w.latest[target]
		if !asked || w.now().Sub(status.At.Time()).Abs() > staleAfter {
			status = Status{Why: "has not been asked lately"}
		}
		status.Name, status.URL = target.Name, target.URL
		all = append(all, status)
	}
	return all
}
