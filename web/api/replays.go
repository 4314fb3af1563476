package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/internal/wire"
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
	Version    string  `json:"version,omitzero"`
}

// edit replaces a message's whole content.
type edit struct {
	Properties *wire.Properties `json:"properties"`
	body
}

// Preview is what a job would do. That of a kill or restore ends at Notes.
type Preview struct {
	DryRun bool `json:"dry_run"`
	Total  int  `json:"total"`
	// Count is Total under the name that a kill's answer has.
	Count       int                     `json:"count"`
	AsOf        time.Time               `json:"as_of"`
	LeftOut     map[replay.Obstacle]int `json:"left_out"`
	NeedsReason bool                    `json:"needs_reason,omitzero"`
	// NeedsApproval says why the job would wait for a second person.
	NeedsApproval string `json:"needs_approval,omitzero"`
	// Notes are those of the dead groups that it draws from.
	Notes []GroupNote `json:"notes,omitzero"`

	Canary        bool          `json:"canary,omitzero"`
	Destinations  []Destination `json:"destinations,omitzero"`
	Changes       []Change      `json:"changes,omitzero"`
	Oldest        time.Time     `json:"oldest,omitzero"`
	Newest        time.Time     `json:"newest,omitzero"`
	Expired       int           `json:"expired,omitzero"`
	Consumed      int           `json:"already_consumed,omitzero"`
	StillQueued   int           `json:"still_queued,omitzero"`
	Unsure        int           `json:"maybe_arrived,omitzero"`
	MaybeReplayed int           `json:"maybe_replayed,omitzero"`
	Edited        int           `json:"edited,omitzero"`
	// Unwatched lists the destinations where a canary could see no outcome.
	Unwatched []QueueName `json:"unwatched,omitzero"`
	// LikelyQueues are offered for the messages whose queue is unknown.
	LikelyQueues []LikelyQueue `json:"likely_queues,omitzero"`
	// Stops lists the captures that a hand-back stops first.
	Stops []QueueName `json:"stops_captures,omitzero"`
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

// LikelyQueue is a queue that Count of the messages with an unknown queue may have failed in.
type LikelyQueue struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
	Why   string `json:"why"`
	Count int    `json:"count"`
}

func previewOf(p *ops.Preview) Preview {
	shown := Preview{DryRun: true, Total: p.Total, Count: p.Total, AsOf: p.AsOf.Time(), LeftOut: p.LeftOut, NeedsReason: p.NeedsReason, NeedsApproval: p.Waits}
	for _, g := range p.Noted {
		shown.Notes = append(shown.Notes, GroupNote{g.VHost, g.Queue, g.Cause, g.Note.Text, g.Note.Actor, g.Note.At.Time()})
	}
	for _, target := range p.Stops {
		shown.Stops = append(shown.Stops, QueueName{target.VHost, target.Queue})
	}
	shown.Canary, shown.Oldest, shown.Newest = p.Canary, p.Oldest.Time(), p.Newest.Time()
	shown.Expired, shown.Consumed, shown.StillQueued, shown.Unsure = p.Expired, p.Consumed, p.StillQueued, p.Unsure
	shown.MaybeReplayed, shown.Edited = p.MaybeReplayed, p.Edited
	for _, to := range p.Unwatched {
		shown.Unwatched = append(shown.Unwatched, QueueName{to.VHost, to.Queue})
	}
	for _, to := range p.Destinations {
		destination := Destination{VHost: to.VHost, Queue: to.Queue, Exchange: to.Exchange, Count: to.Count}
		if queue := to.Broker; queue != nil {
			destination.Exists, destination.Depth, destination.Consumers = &queue.Exists, &queue.Messages, &queue.Consumers
		}
		shown.Destinations = append(shown.Destinations, destination)
	}
	for _, offer := range p.Offers {
		if offer.Count > 0 {
			shown.LikelyQueues = append(shown.LikelyQueues, LikelyQueue(offer))
		}
	}
	for _, change := range p.Changes {
		shown.Changes = append(shown.Changes, Change{change.Field, change.Why, change.Count})
	}
	return shown
}

func (a *API) replay(c call) error {
	asked, err := readBody[ReplayRequest](c)
	if err != nil {
		return err
	}
	r, err := asked.request(c, query.VerbReplay)
	if err != nil {
		return err
	}
	if err := asked.setOptions(&r.Request); err != nil {
		return err
	}
	return a.startOrPreview(c, r, asked.DryRun)
}

func (asked *ReplayRequest) setOptions(r *replay.Request) (err error) {
	r.Canary, r.Rate, r.Target, r.Duplicates = asked.Canary, asked.Rate, asked.Target, asked.Duplicates
	if asked.Via != "" {
		if err := (*via)(&r.Via).UnmarshalText([]byte(asked.Via)); err != nil {
			return refusal.BadField("via", `"via": %s`, err)
		}
	} else if asked.Target != "" {
		r.Via = message.ViaQueue
	}
	if asked.Watch != "" {
		if r.Watch, err = timetext.ParseDuration(asked.Watch); err != nil {
			return refusal.BadField("watch", `"watch": %s`, err)
		}
	}
	if r.Revision, err = message.ParseRevision(asked.Version); err != nil {
		return refusal.BadField("version", `"version": %s`, err)
	}
	if asked.Edit == nil {
		return nil
	}
	if asked.Edit.Properties == nil {
		return refusal.BadField("edit", `"edit" replaces the whole content, so it needs "properties" as well as a body`)
	}
	r.Edit = &message.Content{}
	if r.Edit.Properties, err = asked.Edit.Properties.Append(nil); err == nil {
		r.Edit.Body, err = asked.Edit.bytes()
	}
	if err != nil {
		return refusal.BadField("edit", `"edit": %s`, err)
	}
	return nil
}

func (a *API) startOrPreview(c call, r ops.JobRequest, dryRun bool) error {
	if dryRun {
		preview, err := a.ops.Preview(c.ctx, c.by, r)
		if err != nil {
			return err
		}
		return answer(c, previewOf(&preview))
	}
	return c.job(a.ops.Start(c.ctx, c.by, r))
}
