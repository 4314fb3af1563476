package api

import (
	"cmp"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
)

// GroupFilter is what the legs of a group share. As a filter it selects them.
type GroupFilter struct {
	State    message.State `json:"state"`
	VHost    string        `json:"vhost"`
	Queue    string        `json:"queue"`
	Cause    string        `json:"cause,omitzero"`
	Exchange Values        `json:"exchange,omitzero"`
}

// Group is the legs that failed in one queue for one cause.
type Group struct {
	Filter GroupFilter `json:"filter"`
	Count  int         `json:"count"`
	First  time.Time   `json:"first"`
	Last   time.Time   `json:"last"`
	Note   string      `json:"note,omitzero"`
	// MaybeReplayed means that some come from a restored backup.
	MaybeReplayed bool `json:"maybe_replayed,omitzero"`
	// LastReplay is the latest job that drew from the group.
	LastReplay *Job `json:"last_replay,omitzero"`
	// SuggestedConfig is YAML that describes the error headers which its letters seem to have.
	SuggestedConfig string `json:"suggested_config,omitzero"`
	// RetryDue counts the legs that a rule is going to retry, the first of them at RetryAt.
	RetryDue int       `json:"retry_due,omitzero"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	// SuggestedRule is YAML for a retry rule that would take the group.
	SuggestedRule string `json:"suggested_rule,omitzero"`
	// Awaiting lists the jobs that would draw from it, once they are approved.
	Awaiting []string `json:"awaiting_approval,omitzero"`
}

// GroupNote is what someone wrote about a dead group.
type GroupNote struct {
	VHost string    `json:"vhost"`
	Queue string    `json:"queue"`
	Cause string    `json:"cause"`
	Note  string    `json:"note"`
	Actor string    `json:"actor"`
	At    time.Time `json:"at"`
}

// Groups lists the largest groups. Total counts them all.
type Groups struct {
	Groups []Group `json:"groups"`
	Total  int     `json:"total"`
}

func (a *API) listGroups(c call) error {
	params, filter, err := readConditions(c, "state", "vhost", "queue", "exchange", "cause", "limit")
	if err != nil {
		return err
	}
	limit, err := readCount(params, "limit", usualLimit, MaxLimit)
	if err != nil {
		return err
	}
	groups, err := c.read.Groups(c.ctx, filter)
	if err != nil {
		return err
	}
	page := Groups{Total: len(groups)}
	groups = groups[:min(len(groups), limit)]
	if err := cmp.Or(c.read.AddHistory(c.ctx, groups), c.read.AddAdvice(c.ctx, groups)); err != nil {
		return err
	}
	c.read.AddRetries(c.ctx, groups)
	for _, g := range groups {
		shown := Group{
			Filter: GroupFilter{g.State, g.VHost, query.QueueCondition(g.Queue), g.Cause, params["exchange"]},
			Count:  g.Count, First: g.First.Time(), Last: g.Last.Time(), MaybeReplayed: g.MaybeReplayed,
			RetryDue: g.Retries.Due, RetryAt: g.Retries.Next.Time(), Awaiting: jobNumbers(g.Awaiting),
		}
		if g.Retries.Suggestion != nil {
			shown.SuggestedRule = g.Retries.Suggestion.YAML
		}
		if g.Note != nil {
			shown.Note = g.Note.Text
		}
		if g.Advice != nil {
			shown.SuggestedConfig = g.Advice.YAML
		}
		if g.LastReplay != nil {
			shown.LastReplay = new(jobOf(g.LastReplay))
		}
		page.Groups = append(page.Groups, shown)
	}
	return answer(c, page)
}

// NoteRequest replaces the note of the dead group that Filter names. An empty note removes it.
type NoteRequest struct {
	Filter map[string]Values `json:"filter"`
	Note   *string           `json:"note"`
	// Replaces is the text of the present note, which is needed if someone else wrote it.
	Replaces string `json:"replaces,omitzero"`
}

func (a *API) setNote(c call) error {
	asked, err := readBody[NoteRequest](c)
	if err != nil {
		return err
	} else if asked.Note == nil {
		return refusal.Invalidf(`give the "note"; an empty one removes it`)
	}
	filter, err := (&Selection{Filter: asked.Filter}).filter(c)
	if err != nil {
		return err
	}
	if err := a.ops.SetNote(c.ctx, c.by, filter, *asked.Note, asked.Replaces); err != nil {
		return err
	}
	return answer(c, asked)
}
