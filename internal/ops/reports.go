package ops

import (
	"context"
	"strings"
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
	if waiting, err := s.parts.Ledger.CountWaiting(ctx); err != nil {
		return id, err
	} else if waiting >= maxWaitingReports {
		return id, refusal.New(refusal.Busy, "the message is not in the ledger, and %d reports already wait for theirs; is its dead-letter queue captured?", maxWaitingReports)
	}
	return id, s.parts.Ledger.SaveReport(ctx, &report)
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

// reportWait is when a saved report was first found, and when its message is next looked for.
type reportWait struct{ since, due time.Time }

// Run attaches waiting reports as their messages arrive, until ctx ends. The time in which it is not running does not
// count against them: nothing could be captured in it.
func (s *Service) Run(ctx context.Context) error {
	ticker := time.NewTicker(firstReportRetry)
	defer ticker.Stop()
	for waits := map[int64]reportWait{}; ; {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticker.C:
			// A ledger that cannot be read reports that itself.
			if numbers, err := s.parts.Ledger.WaitingNumbers(ctx); err == nil {
				waits = s.retryReports(ctx, numbers, waits, now)
			}
		}
	}
}

func (s *Service) retryReports(ctx context.Context, numbers []int64, before map[int64]reportWait, now time.Time) map[int64]reportWait {
	waits, dropped := make(map[int64]reportWait, len(numbers)), 0
	for _, number := range numbers {
		wait, known := before[number]
		if !known {
			wait.since = now
		}
		if !wait.due.After(now) && ctx.Err() == nil {
			// The wait between look-ups doubles, so a report that never matches is looked up about a dozen times.
			wait.due = now.Add(now.Sub(wait.since))
			if !s.attachSaved(ctx, number) && now.Sub(wait.since) > maxReportWait && s.parts.Ledger.FinishReport(ctx, number) == nil {
				dropped++
			}
		}
		waits[number] = wait
	}
	if dropped > 0 {
		s.log.Warn("dropped error reports that matched no one message", "count", dropped)
	}
	return waits
}

func (s *Service) attachSaved(ctx context.Context, number int64) bool {
	saved, err := s.parts.Ledger.WaitingReportsBetween(ctx, number, number)
	if err != nil || len(saved) == 0 {
		return false
	}
	id, err := s.attach(ctx, &saved[0])
	return err == nil && !id.IsZero()
}
