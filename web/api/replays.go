package api

import (
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
)

// ReplayRequest asks for a replay.
type ReplayRequest struct {
	Selection
	Canary     *bool   `json:"canary,omitzero"`
	Watch      string  `json:"watch,omitzero"`
	Rate       float64 `json:"rate,omitzero"`
	Via        string  `json:"via,omitzero"`
	Target     string  `json:"target,omitzero"`
	Duplicates bool    `json:"duplicates,omitzero"`
	Edit       *edit   `json:"edit,omitzero"`
}

// edit replaces a message's whole content.
type edit struct {
	Properties *wire.Properties `json:"properties"`
	body
}

// Preview is what a job would do. That of a kill or restore ends at LeftOut.
type Preview struct {
	DryRun bool `json:"dry_run"`
	Total  int  `json:"total"`
	// Count is Total under the name that a kill's answer has.
	Count   int                     `json:"count"`
	AsOf    time.Time               `json:"as_of"`
	LeftOut map[replay.Obstacle]int `json:"left_out"`

	Canary       bool          `json:"canary,omitzero"`
	Destinations []Destination `json:"destinations,omitzero"`
	Changes      []Change      `json:"changes,omitzero"`
	Oldest       time.Time     `json:"oldest,omitzero"`
	Newest       time.Time     `json:"newest,omitzero"`
	Expired      int           `json:"expired,omitzero"`
	Consumed     int           `json:"already_consumed,omitzero"`
	StillQueued  int           `json:"still_queued,omitzero"`
	Unsure       int           `json:"maybe_arrived,omitzero"`
}

// Destination is a queue, or else an exchange, that a replay would send to.
type Destination struct {
	VHost    string `json:"vhost"`
	Queue    string `json:"queue,omitzero"`
	Exchange string `json:"exchange,omitzero"`
	Count    int    `json:"count"`
	// These are nil if the broker could not be asked.
	Exists    *bool `json:"exists"`
	Depth     *int  `json:"depth"`
	Consumers *int  `json:"consumers"`
}

// Change is a deliberate difference that Count replayed messages would have.
type Change struct {
	Field string `json:"field"`
	Why   string `json:"why"`
	Count int    `json:"count"`
}

func countOf(count replay.Count) Preview {
	return Preview{DryRun: true, Total: count.Total, Count: count.Total, AsOf: count.AsOf.Time(), LeftOut: count.LeftOut}
}

func previewOf(p *replay.Preview) Preview {
	shown := countOf(p.Count)
	shown.Canary, shown.Oldest, shown.Newest = p.Canary, p.Oldest.Time(), p.Newest.Time()
	shown.Expired, shown.Consumed, shown.StillQueued, shown.Unsure = p.Expired, p.Consumed, p.StillQueued, p.Unsure
	for _, to := range p.Destinations {
		destination := Destination{VHost: to.VHost, Queue: to.Queue, Exchange: to.Exchange, Count: to.Count}
		if queue := to.Broker; queue != nil {
			destination.Exists, destination.Depth, destination.Consumers = &queue.Exists, &queue.Messages, &queue.Consumers
		}
		shown.Destinations = append(shown.Destinations, destination)
	}
	for _, change := range p.Changes {
		shown.Changes = append(shown.Changes, Change{change.Field, change.Why, change.Count})
	}
	return shown
}

func (a *API) replay(c echo.Context) error {
	asked, err := readBody[ReplayRequest](c)
	if err != nil {
		return err
	}
	r, err := a.selected(c, &asked.Selection)
	if err != nil {
		return err
	}
	if err := asked.setManner(&r); err != nil {
		return err
	}
	if err := a.refuseMaskedEdit(c.Request().Context(), &r); err != nil {
		return err
	}
	return a.replayOrPreview(c, r, asked.DryRun)
}

func (asked *ReplayRequest) setManner(r *replay.Request) (err error) {
	r.Canary, r.Rate, r.Target, r.Duplicates = asked.Canary, asked.Rate, asked.Target, asked.Duplicates
	if asked.Via != "" {
		if err := (*via)(&r.Via).UnmarshalText([]byte(asked.Via)); err != nil {
			return request.Invalid(`"via": %s`, err)
		}
	} else if asked.Target != "" {
		r.Via = message.ViaQueue
	}
	if asked.Watch != "" {
		if r.Watch, err = timetext.ParseDuration(asked.Watch); err != nil {
			return request.Invalid(`"watch": %s`, err)
		}
	}
	if asked.Edit == nil {
		return nil
	}
	if asked.Edit.Properties == nil {
		return request.Invalid(`"edit" replaces the whole content, so it needs "properties" as well as a body`)
	}
	r.Edit = &message.Content{}
	if r.Edit.Properties, err = asked.Edit.Properties.Append(nil); err == nil {
		r.Edit.Body, err = asked.Edit.bytes()
	}
	if err != nil {
		return request.Invalid(`"edit": %s`, err)
	}
	return nil
}

func (a *API) replayOrPreview(c echo.Context, r replay.Request, dryRun bool) error {
	ctx := c.Request().Context()
	if dryRun {
		preview, err := a.Replays.Preview(ctx, r)
		if err != nil {
			return err
		}
		return answer(c, previewOf(&preview))
	}
	job, err := a.Replays.Replay(ctx, request.OperatorOf(c), r)
	if err != nil {
		return err
	}
	return answer(c, jobOf(&job))
}
