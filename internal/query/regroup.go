package query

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
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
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

// Value is the legs that have one value of a field.
type Value struct {
	Text   string
	Absent bool
	Count  int
	// Filter selects them.
	Filter url.Values
}

// Values is legs counted by a field.
type Values struct {
	Field  string
	Values []Value
	// Total counts the legs read, and Others those whose values there was no room for.
	Total, Others int
	// Partial means that time ran out.
	Partial bool
	// Filtered means that there was a condition besides the state.
	Filtered bool
}

// CheckRegroup refuses what Regroup cannot count by. It reads nothing.
func (r *Reader) CheckRegroup(by string) error {
	if _, err := ParseField(by, r.parts.masks()); err != nil && by != "" && by != "queue" && by != "cause" {
		return refusal.BadField("by", "%s", err)
	}
	return nil
}

// Regroup counts the legs that match by queue, by cause or by a Field. It reads the field with the
// function that filters use, so that each count's filter selects exactly those legs.
// A leg with several values, as from an array, is counted under each.
func (r *Reader) Regroup(ctx context.Context, filter Filter, by string) (Values, error) {
	view := Values{Field: by, Filtered: len(filter.Conditions) > 1}
	ofLeg := by == "queue" || by == "cause"
	field, err := ParseField(by, r.parts.masks())
	if err != nil && !ofLeg {
		return view, err
	}
	counts := map[value]*int{}
	count := func(queue, cause string, v value, legs int) {
		switch by {
		case "queue":
			v = value{cmp.Or(queue, NoQueue), true}
		case "cause":
			v = value{cause, true}
		}
		if view.Total += legs; counts[v] != nil {
			*counts[v] += legs
		} else if len(counts) < maxValues && len(v.text) <= maxValueSize {
			// A clone, so that a key does not keep its whole page of the ledger in memory.
			counts[value{strings.Clone(v.text), v.present}] = new(legs)
		}
	}
	if ofLeg && !filter.needsMessages() {
		var facets []ledger.Facet
		facets, err = r.facets(ctx, filter.Filter)
		for _, f := range facets {
			count(f.Queue, f.Cause, value{}, f.Count)
		}
	} else {
		view.Partial, err = r.countLegs(ctx, &filter.Filter, field, count)
	}
	if err != nil {
		return view, err
	}

	values := slices.SortedFunc(maps.Keys(counts), func(a, b value) int { return cmp.Or(*counts[b]-*counts[a], cmp.Compare(a.text, b.text)) })
	view.Others = view.Total
	for _, v := range values[:min(len(values), shownValues)] {
		narrowed := Conditions(filter.Conditions)
		switch by {
		case "queue":
			narrowed["queue"] = filter.narrowedTo(v.text)
		case "cause":
			narrowed.Set(by, v.text)
		default:
			narrowed.Add("where", field.Where(v.text, v.present))
		}
		shown := Value{Text: v.text, Absent: !v.present, Count: *counts[v], Filter: narrowed}
		if by == "queue" && v.text == NoQueue {
			shown.Text = "no queue"
		}
		view.Values, view.Others = append(view.Values, shown), view.Others-*counts[v]
	}
	return view, nil
}

// tally counts some legs that are alike.
type tally func(queue, cause string, v value, legs int)

// needsMessages reports whether a filter has a condition that the ledger's counters know nothing of.
func (f *Filter) needsMessages() bool {
	for name := range f.Conditions {
		if !slices.Contains([]string{"state", "vhost", "exchange", "queue", "cause"}, name) {
			return true
		}
	}
	return false
}

// narrowedTo writes the patterns that select one queue in just the vhosts where the filter's own do.
func (f *Filter) narrowedTo(queue string) (texts []string) {
	for _, p := range f.Queues {
		if p.Name.Match(queue) {
			p.Name = pattern.Glob{queue}
			texts = append(texts, p.String())
		}
	}
	if !slices.ContainsFunc(f.Queues, func(p pattern.Pattern) bool { return !p.Exclude }) {
		texts = append(texts, pattern.Quote(queue))
	}
	return texts
}

// countLegs reads the messages, newest first, and reports whether it ran out of time.
func (r *Reader) countLegs(ctx context.Context, filter *ledger.Filter, field Field, count tally) (partial bool, _ error) {
	type valued struct {
		*Item
		values []value
	}
	read := func(ctx context.Context, item *Item, contents *ledger.ContentReader) (v valued, err error) {
		var content message.Content
		if field.InContent() {
			if content, err = contents.Read(ctx, filter.FirstLeg(item).Copy.Content); err != nil && !errors.Is(err, ledger.ErrNotFound) {
				return v, err
			}
		}
		if v.Item = item; field.String() != "" {
			texts := field.values(item, content, true)
			slices.Sort(texts)
			for _, text := range slices.Compact(texts) {
				// A longer one is only ever counted as "other".
				v.values = append(v.values, value{strings.Clone(text[:min(len(text), maxValueSize+1)]), true})
			}
		}
		if len(v.values) == 0 {
			v.values = []value{{}}
		}
		return v, nil
	}
	ctx, cancel := context.WithTimeout(ctx, regroupBudget)
	defer cancel()
	selected := r.selects(*filter)
	selected.Transient = true
	for v, err := range ledger.Gather(ctx, r.parts.Ledger, selected, ledger.NewestFirst, read) {
		if errors.Is(err, context.DeadlineExceeded) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for i := range v.Summary.Legs {
			if leg := &v.Summary.Legs[i]; filter.HasLeg(v.Item, leg) {
				cause := ""
				if field.String() == "" {
					if !filter.HasEventOf(v.Item, leg) {
						continue // The count's filter names a queue or a cause, and so would leave it out.
					}
					cause = v.CauseOf(leg)
				}
				for _, value := range v.values {
					count(leg.Queue, cause, value, 1)
				}
			}
		}
	}
	return false, nil
}
