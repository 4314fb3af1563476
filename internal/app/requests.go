package app

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
)

// watchRequests tells those who own a job's queues that it awaits approval, or has been let through without.
func (a *App) watchRequests(ctx context.Context) error {
	return a.replays.WatchRequests(ctx, func(job *ledger.Job, overridden bool) error {
		verb := string(job.Verb)
		if job.IsHandBack() {
			verb = "hand-back"
		}
		request, what := job.Terms.Approval, fmt.Sprintf("job %d, a %s of %s", job.ID, verb, english.Plural(job.Total, "message", ""))
		// The requester's reason stays on the page: it may name a customer.
		event := alert.Event{Name: "approval-requested", Summary: fmt.Sprintf("%s asks for approval of %s", job.Actor, what), Path: fmt.Sprint("/jobs/", job.ID)}
		if overridden {
			event.Name = "approval-overridden"
			event.Summary = fmt.Sprintf("%s overrode the approval of %s that %s asked for: %s", job.ApprovedBy, what, job.Actor, job.ApproverReason)
		}
		for _, place := range request.Places {
			event.Places = append(event.Places, topology.Destination{Place: topology.Place{VHost: place.VHost, Name: place.Name}, IsExchange: place.IsExchange})
		}
		return a.alerts.Announce(ctx, event)
	})
}
