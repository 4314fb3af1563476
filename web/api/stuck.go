package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/stuck"
)

type stuckReport struct {
	healthOf
	AsOf        time.Time       `json:"as_of"`
	Undelivered float64         `json:"undelivered_seconds"`
	Unanswered  float64         `json:"unanswered_seconds"`
	Deliveries  int             `json:"deliveries"`
	Total       int             `json:"total"`
	Groups      []stuckGroup    `json:"groups"`
	Unjudged    []unjudgedQueue `json:"unjudged"`
	Observed    int             `json:"observed_queues"`
	Gap         time.Time       `json:"judged_since,omitzero"`
}

type stuckGroup struct {
	VHost   string     `json:"vhost"`
	Queue   string     `json:"queue"`
	Kind    stuck.Kind `json:"kind"`
	Count   int        `json:"count"`
	AtLeast bool       `json:"at_least"`
	Since   time.Time  `json:"since"`
	Holders []holder   `json:"holders"`
	Legs    []stuckLeg `json:"legs"`
}

type holder struct {
	Name  string    `json:"name"`
	Count int       `json:"count"`
	Since time.Time `json:"since"`
}

type stuckLeg struct {
	ID         message.ID  `json:"id"`
	MessageID  string      `json:"message_id"`
	Basis      stuck.Basis `json:"basis"`
	Since      time.Time   `json:"since"`
	Holder     string      `json:"holder,omitzero"`
	Deliveries int         `json:"deliveries"`
}

type unjudgedQueue struct {
	VHost  string `json:"vhost"`
	Queue  string `json:"queue"`
	Why    string `json:"why"`
	ToKnow string `json:"to_know"`
}

func (a *API) listStuck(c call) error {
	params, err := readQuery(c, query.ThresholdNames()...)
	if err != nil {
		return err
	}
	thresholds, err := query.ParseThresholds(params)
	if err != nil {
		return err
	}
	r, err := c.read.Stuck(c.ctx, thresholds)
	if err != nil {
		return err
	}
	shown := stuckReport{
		healthOf: shownHealth(r.Verdict()), AsOf: r.Version.Time(), Undelivered: r.Undelivered.Seconds(), Unanswered: r.Unanswered.Seconds(), Deliveries: r.Deliveries,
		Total: r.Total(stuck.Kinds()...), Observed: len(r.Queues), Gap: r.Gap.Time(),
	}
	for _, g := range r.Groups {
		group := stuckGroup{VHost: g.VHost, Queue: g.Name, Kind: g.Kind, Count: g.Count, AtLeast: g.AtLeast, Since: g.Since.Time()}
		for _, h := range g.Holders {
			group.Holders = append(group.Holders, holder{h.Name, h.Count, h.Since.Time()})
		}
		for _, leg := range g.Legs {
			group.Legs = append(group.Legs, stuckLeg{leg.Item.ID, leg.Item.MessageID, leg.Basis, leg.Since.Time(), leg.Holder, leg.Deliveries})
		}
		shown.Groups = append(shown.Groups, group)
	}
	for _, u := range r.Unjudged() {
		shown.Unjudged = append(shown.Unjudged, unjudgedQueue{u.VHost, u.Name, u.Why, u.ToKnow})
	}
	return answer(c, shown)
}

type copyRequest struct {
	ID     message.ID `json:"id"`
	Queue  string     `json:"queue"`
	AsOf   time.Time  `json:"as_of"`
	Reason string     `json:"reason"`
}

func (a *API) sendCopy(c call) error {
	r, err := readBody[copyRequest](c)
	if err != nil {
		return err
	}
	return c.job(a.ops.SendCopy(c.ctx, c.by, stuck.Copy{ID: r.ID, Queue: r.Queue, AsOf: message.VersionOf(r.AsOf), Reason: r.Reason}))
}
