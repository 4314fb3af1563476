package api

import (
	"math"
	"time"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/verdict"
)

// healthOf is a verdict.
type healthOf struct {
	Health verdict.State `json:"health"`
	Why    string        `json:"why,omitzero"`
	ToKnow string        `json:"to_know,omitzero"`
}

func shownHealth(v verdict.Verdict) healthOf { return healthOf{v.State, v.Why, v.ToKnow} }

type queues struct {
	healthOf
	AsOf   time.Time `json:"as_of"`
	Listed bool      `json:"listed"`
	// Limits says what the rows cannot show.
	Limits string  `json:"limits,omitzero"`
	Total  int     `json:"total"`
	Queues []queue `json:"queues"`
}

type queue struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
	healthOf
	Ready      *int          `json:"ready"`
	Unacked    *int          `json:"unacked"`
	Consumers  *int          `json:"consumers"`
	Unobserved int           `json:"unobserved_consumers"`
	RateIn     *float64      `json:"rate_in"`
	RateOut    *float64      `json:"rate_out"`
	Dead       int           `json:"dead"`
	Stuck      int           `json:"stuck"`
	Grade      checkup.Grade `json:"grade,omitzero"`
	Tracked    *float64      `json:"tracked"`
	Capture    capture.State `json:"capture,omitzero"`
	CountedAt  time.Time     `json:"counted_at,omitzero"`
}

func (a *API) listQueues(c call) error {
	params, err := readQuery(c, append(query.QueueListingNames(), "limit")...)
	if err != nil {
		return err
	}
	listing, err := query.ParseQueueListing(params)
	if err != nil {
		return err
	}
	limit, err := readCount(params, "limit", math.MaxInt32, math.MaxInt32)
	if err != nil {
		return err
	}
	found := c.read.Queues(c.ctx, listing)
	r := found.Report
	shown := queues{healthOf: shownHealth(r.Verdict()), AsOf: r.At.Time(), Listed: r.Listed(), Limits: r.Limits(), Total: len(found.Queues)}
	for _, q := range found.Queues[:min(len(found.Queues), limit)] {
		shown.Queues = append(shown.Queues, queue{
			q.VHost, q.Name, shownHealth(q.Verdict), q.Ready, q.Unacked, q.Consumers, q.Unobserved, q.RateIn, q.RateOut,
			q.Dead, q.Stuck, q.Grade, q.Tracking.Share, q.CaptureState, q.CountedAt.Time(),
		})
	}
	return answer(c, shown)
}
