package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
)

// GroupFilter is what the legs of a group share. As a filter it selects them.
type GroupFilter struct {
	State    message.State `json:"state"`
	VHost    string        `json:"vhost"`
	Queue    string        `json:"queue"`
	Cause    string        `json:"cause,omitzero"`
	Exchange string        `json:"exchange,omitzero"`
}

// Group is the legs that failed in one queue for one cause.
type Group struct {
	Filter GroupFilter `json:"filter"`
	Count  int         `json:"count"`
	First  time.Time   `json:"first"`
	Last   time.Time   `json:"last"`
	// LastReplay is the latest job that drew from the group.
	LastReplay *Job `json:"last_replay,omitzero"`
}

// Groups lists the largest groups. Total counts them all.
type Groups struct {
	Groups []Group `json:"groups"`
	Total  int     `json:"total"`
}

func (a *API) listGroups(c echo.Context) error {
	query, err := readQuery(c, "state", "vhost", "queue", "exchange", "cause", "limit")
	if err != nil {
		return err
	}
	filter, err := request.ParseFilter(query, time.Now())
	if err != nil {
		return err
	}
	limit, err := readCount(query, "limit", usualLimit, MaxLimit)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	a.catchUp(ctx)
	facets, err := a.Ledger.Facets(ctx, cmp.Or(filter.State, message.StateDead))
	if err != nil {
		return err
	}
	groups := groupsOf(facets, &filter)
	page := Groups{Groups: groups[:min(len(groups), limit)], Total: len(groups)}
	for i := range page.Groups {
		group := &page.Groups[i]
		queue := group.Filter.Queue
		if queue == ledger.NoQueue {
			queue = ""
		}
		job, err := a.Ledger.LastReplay(ctx, group.Filter.VHost, queue, group.Filter.Cause)
		if err != nil {
			return err
		} else if job != nil {
			group.LastReplay = new(jobOf(job))
		}
	}
	return answer(c, page)
}

func groupsOf(facets []ledger.Facet, filter *ledger.Filter) []Group {
	var groups []Group
	places := map[GroupFilter]int{}
	for i := range facets {
		facet := &facets[i]
		if !hasFacet(filter, facet) {
			continue
		}
		key := GroupFilter{facet.State, facet.VHost, cmp.Or(facet.Queue, ledger.NoQueue), facet.Cause, filter.Exchange}
		place, seen := places[key]
		if !seen {
			place, places[key] = len(groups), len(groups)
			groups = append(groups, Group{Filter: key, First: facet.First.Time()})
		}
		group := &groups[place]
		group.Count += facet.Count
		group.First = min(message.InstantOf(group.First), facet.First).Time()
		group.Last = max(message.InstantOf(group.Last), facet.Last).Time()
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Or(b.Count-a.Count, b.Last.Compare(a.Last)) })
	return groups
}
