package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
)

const (
	maxErrorText = 16 << 10
	// A handler reports its error and then rejects, so with capture alone the report comes before its message.
	reportPatience    = 10 * time.Minute
	maxWaitingReports = 10_000
	firstReportRetry  = 250 * time.Millisecond
	// maxNamesakes bounds the search through messages that share a message id.
	maxNamesakes = 1000
)

// errorReport is a handler's error, from an application whose rejection carries none.
type errorReport struct {
	ID        message.ID `json:"id"`
	MessageID string     `json:"message_id"`
	VHost     string     `json:"vhost"`
	Queue     string     `json:"queue"`
	Error     string     `json:"error"`
}

type reportResult struct {
	Attached bool       `json:"attached"`
	ID       message.ID `json:"id,omitzero"`
}

type waitingReport struct {
	errorReport
	actor         string
	received, due time.Time
}

// waitingReports holds the reports whose messages have not been seen yet. They do not survive a restart.
type waitingReports struct {
	mu      sync.Mutex
	reports []waitingReport
}

func (w *waitingReports) add(report waitingReport) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.reports) >= maxWaitingReports {
		return false
	}
	// Each wait doubles its age, so a report that never matches is looked up about a dozen times.
	report.due = time.Now().Add(max(time.Since(report.received), firstReportRetry))
	w.reports = append(w.reports, report)
	return true
}

func (w *waitingReports) takeDue(now time.Time) (due []waitingReport) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reports = slices.DeleteFunc(w.reports, func(report waitingReport) bool {
		if report.due.After(now) {
			return false
		}
		due = append(due, report)
		return true
	})
	return due
}

func (a *API) reportError(c echo.Context) error {
	asked, err := readBody[errorReport](c)
	switch {
	case err != nil:
		return err
	case asked.ID.IsZero() && asked.MessageID == "":
		return request.Invalid(`give "id", from the %s header, or "message_id"`, message.IDHeader)
	case strings.TrimSpace(asked.Error) == "":
		return request.Invalid(`give the handler's error as "error"`)
	}
	if err := checkLengths(exactText(asked.MessageID), exactText(asked.VHost), exactText(asked.Queue)); err != nil {
		return request.Invalid("%s", err)
	}
	if len(asked.Error) > maxErrorText {
		asked.Error = strings.ToValidUTF8(asked.Error[:maxErrorText], "") + "…"
	}
	report := waitingReport{errorReport: asked, actor: request.CallerOf(c).Name, received: time.Now()}
	result, err := a.attach(c.Request().Context(), &report)
	switch {
	case err != nil:
		return err
	case result.Attached:
		return answer(c, result)
	case a.waiting.add(report):
		return answerWith(c, http.StatusAccepted, result)
	default:
		return request.Errorf(http.StatusTooManyRequests, "the message is not in the ledger, and %d reports already wait for theirs; is its dead-letter queue captured?", maxWaitingReports)
	}
}

// attach adds a report to the one leg that it can mean, if there is one yet.
func (a *API) attach(ctx context.Context, report *waitingReport) (reportResult, error) {
	filter := ledger.Filter{MessageID: report.MessageID, VHost: report.VHost, Queue: report.Queue}
	if !report.ID.IsZero() {
		filter.IDs = []message.ID{report.ID}
	}
	var all, troubled []ledger.Entry
	for item, err := range a.Ledger.Scan(ctx, filter, ledger.NewestFirst) {
		if err != nil {
			return reportResult{}, err
		}
		for i := range item.Summary.Legs {
			if leg := &item.Summary.Legs[i]; leg.Queue != "" && filter.HasLeg(item, leg) {
				all = append(all, ledger.Entry{ID: item.ID, Event: message.Event{Queue: leg.Queue}})
				if leg.Failed() || leg.State == message.StateDelivered {
					troubled = append(troubled, all[len(all)-1])
				}
			}
		}
		if len(all) >= maxNamesakes {
			break
		}
	}
	if len(all) > 1 {
		all = troubled
	}
	switch len(all) {
	case 0:
		return reportResult{}, nil
	case 1:
		entry := all[0]
		entry.Event = message.Event{
			Kind: message.Rejected, Flags: message.Reported, At: a.Ledger.Now(), Queue: entry.Event.Queue, Actor: report.actor, Reason: report.Error,
		}
		return reportResult{Attached: true, ID: entry.ID}, a.Ledger.Commit(ctx, entry)
	default:
		return reportResult{}, request.Errorf(http.StatusConflict, `this could be the error of %d legs; name the "queue", or give the tracker "id"`, len(all))
	}
}

// Run attaches waiting reports as their messages arrive, until ctx ends.
func (a *API) Run(ctx context.Context) {
	ticker := time.NewTicker(firstReportRetry)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			a.retryReports(ctx, now)
		}
	}
}

func (a *API) retryReports(ctx context.Context, now time.Time) {
	dropped := 0
	for _, report := range a.waiting.takeDue(now) {
		result, err := a.attach(ctx, &report)
		if ctx.Err() != nil {
			return
		}
		if (err != nil || !result.Attached) && (now.Sub(report.received) > reportPatience || !a.waiting.add(report)) {
			dropped++
		}
	}
	if dropped > 0 {
		a.Logger.Warn("dropped error reports that matched no one message", "count", dropped)
	}
}
