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
	count := func(item *ledger.Item, content message.Content) {
		var v value
		if !ofLeg {
			v.text, v.present = field.Value(item, content)
		}
		for i := range item.Summary.Legs {
			leg := &item.Summary.Legs[i]
			if !filter.HasLeg(leg) {
				continue
			}
			switch by {
			case "queue":
				v = value{templates.QueueKey(leg.Queue), true}
			case "cause":
				v = value{ledger.CauseOf(leg), true}
			}
			if view.Total++; counts[v] > 0 || len(counts) < maxValues && len(v.text) <= maxValueSize {
				// A clone, so that a key does not keep its whole page of the ledger in memory.
				counts[value{strings.Clone(v.text), v.present}]++
			}
		}
	}

	limited, cancel := context.WithTimeout(ctx, regroupBudget)
	defer cancel()
	counting := filter
	counting.Where = func(item *ledger.Item, content message.Content) bool {
		if filter.Where == nil || filter.Where(item, content) {
			count(item, content)
		}
		return false
	}
	for _, err := range p.Ledger.Scan(limited, counting, ledger.NewestFirst) {
		if view.Partial = errors.Is(limited.Err(), context.DeadlineExceeded); err != nil && !view.Partial {
			return view, err
		}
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
