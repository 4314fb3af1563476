package pages

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

const (
	regroupBudget = 20 * time.Second
	// maxValues and maxValueSize bound a count's memory. Legs past them are counted as "other".
	maxValues    = 100_000
	maxValueSize = 1000
	shownValues  = 100
)

// value is what a leg has in the field that it is grouped by.
type value struct {
	text    string
	present bool
}

// countValues counts the legs that match by a field. It reads the field with the
// function that filters use, so that each count's link selects exactly those legs.
func (p *Pages) countValues(ctx context.Context, query url.Values, filter ledger.Filter, by string) (templates.ValuesView, error) {
	view := templates.ValuesView{Field: by}
	ofLeg := by == "queue" || by == "cause"
	field, err := request.ParseField(by, p.Mask)
	if err != nil && !ofLeg {
		return view, err
	}
	counts := map[value]int{}
	count := func(queue, cause string, v value, legs int) {
		switch by {
		case "queue":
			v = value{templates.QueueKey(queue), true}
		case "cause":
			v = value{cause, true}
		}
		if view.Total += legs; counts[v] > 0 || len(counts) < maxValues && len(v.text) <= maxValueSize {
			// A clone, so that a key does not keep its whole page of the ledger in memory.
			counts[value{strings.Clone(v.text), v.present}] += legs
		}
	}
	if ofLeg && len(only(query, "state", "vhost", "exchange", "queue", "cause")) == len(query) {
		err = p.countFacets(ctx, &filter, count)
	} else {
		view.Partial, err = p.countLegs(ctx, &filter, field, count)
	}
	if err != nil {
		return view, err
	}

	values := slices.SortedFunc(maps.Keys(counts), func(a, b value) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a.text, b.text)) })
	view.Others = view.Total
	for _, v := range values[:min(len(values), shownValues)] {
		narrowed := templates.With(query)
		if ofLeg {
			narrowed.Set(by, v.text)
		} else {
			narrowed.Add("where", field.Where(v.text, v.present))
		}
		shown := templates.Value{Text: v.text, Absent: !v.present, Count: counts[v], Filter: narrowed}
		if by == "queue" && v.text == ledger.NoQueue {
			shown.Text = "no queue"
		}
		view.Values, view.Others = append(view.Values, shown), view.Others-counts[v]
	}
	return view, nil
}

// tally counts some legs that are alike.
type tally func(queue, cause string, v value, legs int)

// countFacets answers from the ledger's counters, which know a leg's route and cause and nothing else.
func (p *Pages) countFacets(ctx context.Context, filter *ledger.Filter, count tally) error {
	facets, err := p.Ledger.Facets(ctx, filter.State)
	for i := range facets {
		if f := &facets[i]; filter.HasFacet(f) {
			count(f.Queue, f.Cause, value{}, f.Count)
		}
	}
	return err
}

// countLegs reads the messages, newest first, and reports whether it ran out of time.
func (p *Pages) countLegs(ctx context.Context, filter *ledger.Filter, field request.Field, count tally) (partial bool, _ error) {
	type valued struct {
		*ledger.Item
		value
	}
	read := func(ctx context.Context, item *ledger.Item, contents *ledger.ContentReader) (v valued, err error) {
		var content message.Content
		if field.InContent() {
			if content, err = contents.Read(ctx, filter.FirstLeg(item).Copy.Content); err != nil && !errors.Is(err, ledger.ErrNotFound) {
				return v, err
			}
		}
		if v.Item = item; field.String() != "" {
			v.text, v.present = field.Value(item, content)
			v.text = strings.Clone(v.text[:min(len(v.text), maxValueSize+1)]) // A longer one is only ever counted as "other".
		}
		return v, nil
	}
	ctx, cancel := context.WithTimeout(ctx, regroupBudget)
	defer cancel()
	for v, err := range ledger.Gather(ctx, p.Ledger, *filter, ledger.NewestFirst, read) {
		if errors.Is(err, context.DeadlineExceeded) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for i := range v.Summary.Legs {
			if leg := &v.Summary.Legs[i]; filter.HasLeg(v.Item, leg) {
				cause := ""
				if field.String() == "" {
					cause = ledger.CauseOf(leg)
				}
				count(leg.Queue, cause, v.value, 1)
			}
		}
	}
	return false, nil
}
