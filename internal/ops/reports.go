package ops

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

const (
	maxErrorText = 16 << 10
	// A handler reports its error and then rejects, so with capture alone the report comes before its message.
	maxReportWait     = 10 * time.Minute
	maxWaitingReports = 10_000
	firstReportRetry  = 250 * time.Millisecond
	// maxSharingID bounds the search through messages that share a message id.
	maxSharingID = 1000
)

// ErrorReport is a handler's error, from an application whose rejection carries none.
type ErrorReport struct {
	ID        message.ID
	MessageID string
	VHost     string
	Queue     string
	Error     string
}

type waitingReport struct {
	ledger.WaitingReport
	due time.Time
}

// waitingReports schedules the reports whose messages have not been seen yet. The ledger keeps them across a restart.
type waitingReports struct {
	mu      sync.Mutex
	reports []waitingReport
}

func (w *waitingReports) isFull() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.reports) >= maxWaitingReports
}

func (w *waitingReports) add(report ledger.WaitingReport) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The wait between look-ups doubles, so a report that never matches is looked up about a dozen times.
	w.reports = append(w.reports, waitingReport{report, time.Now().Add(max(time.Since(report.At.Time()), firstReportRetry))})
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

// ReportError adds a handler's error to its message, and returns the message's id. That is zero if the report must wait for it.
func (s *Service) ReportError(ctx context.Context, by actor.Actor, asked ErrorReport) (id message.ID, err error) {
	scope, err := s.within(&by, ReportError)
	switch {
	case err != nil:
		return id, err
	case asked.ID.IsZero() && asked.MessageID == "":
		return id, refusal.Invalidf(`give "id", from the %s header, or "message_id"`, message.IDHeader)
	case strings.TrimSpace(asked.Error) == "":
		return id, refusal.Invalidf(`give the handler's error as "error"`)
	}
	if err := checkNames(asked.MessageID, asked.VHost, asked.Queue); err != nil {
		return id, refusal.Invalidf("%s", err)
	}
	if len(asked.Error) > maxErrorText {
		asked.Error = strings.ToValidUTF8(asked.Error[:maxErrorText], "") + "…"
	}
	report := ledger.WaitingReport{
		At: message.InstantOf(time.Now()), Actor: by.Name, ID: asked.ID, MessageID: asked.MessageID, VHost: asked.VHost, Queue: asked.Queue, Error: asked.Error,
		Teams: scope.Names(),
	}
	if id, err = s.attach(ctx, &report); err != nil || !id.IsZero() {
		return id, err
	}
	if s.waiting.isFull() {
		return id, refusal.New(refusal.Busy, "the message is not in the ledger, and %d reports already wait for theirs; is its dead-letter queue captured?", maxWaitingReports)
	}
	if err = s.parts.Ledger.SaveReport(ctx, &report); err == nil {
		s.waiting.add(report)
	}
	return id, err
}

// attach adds a report to the one leg that it can mean, if there is one yet.
func (s *Service) attach(ctx context.Context, report *ledger.WaitingReport) (message.ID, error) {
	filter := ledger.Filter{MessageID: report.MessageID, VHost: report.VHost, Queue: report.Queue, Scope: s.parts.AllTeams().Named(report.Teams).Limit()}
	if !report.ID.IsZero() {
		filter.IDs = []message.ID{report.ID}
	}
	var all, troubled []ledger.Entry
	for item, err := range s.parts.Ledger.Scan(ctx, filter, ledger.NewestFirst) {
		if err != nil {
			return message.ID{}, err
		}
		for i := range item.Summary.Legs {
			if leg := &item.Summary.Legs[i]; leg.Queue != "" && filter.HasLeg(item, leg) {
				all = append(all, ledger.Entry{ID: item.ID, Event: message.Event{Queue: leg.Queue}})
				if leg.Failed() || leg.State == message.StateDelivered {
					troubled = append(troubled, all[len(all)-1])
				}
			}
		}
		if len(all) >= maxSharingID {
			break
		}
	}
	if len(all) > 1 {
		all = troubled
	}
	switch len(all) {
	case 0:
		return message.ID{}, nil
	case 1:
		entry := all[0]
		entry.Event = message.Event{
			Kind: message.Rejected, Flags: message.Reported, At: s.parts.Ledger.Now(), Queue: entry.Event.Queue, Actor: report.Actor, Reason: report.Error,
		}
		return entry.ID, s.parts.Ledger.FinishReport(ctx, report.Number, entry)
	default:
		return message.ID{}, refusal.New(refusal.Conflict, `this could be the error of %d messages or queues; name the "queue", or give the tracker "id"`, len(all))
	}
}

// Run attaches waiting reports as their messages arrive, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	s.waiting.takeDue(time.Now().Add(maxReportWait)) // Those that have come already are among the saved.
	saved, err := s.parts.Ledger.WaitingReports(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	for _, report := range saved {
		// The time for which Tracker was stopped does not count: nothing could be captured in it.
		report.At = message.InstantOf(time.Now())
		s.waiting.add(report)
	}
	ticker := time.NewTicker(firstReportRetry)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticker.C:
			s.retryReports(ctx, now)
		}
	}
}

func (s *Service) retryReports(ctx context.Context, now time.Time) {
	dropped := 0
	for _, report := range s.waiting.takeDue(now) {
		if waiting, err := s.parts.Ledger.IsWaiting(ctx, report.Number); err == nil && !waiting {
			continue
		}
		id, err := s.attach(ctx, &report.WaitingReport)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err == nil && !id.IsZero():
		case now.Sub(report.At.Time()) > maxReportWait && s.parts.Ledger.FinishReport(ctx, report.Number) == nil:
			dropped++
		default:
			s.waiting.add(report.WaitingReport)
		}
	}
	if dropped > 0 {
		s.log.Warn("dropped error reports that matched no one message", "count", dropped)
	}
}
