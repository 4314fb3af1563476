package retry

// This file keeps a sum of each page's dead legs, in the queues that have rules. It goes by the ledger's counters to
// read only the pages that have changed, and never one whose deaths are all older than the rules.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// pagesAtOnce is how many are read together. What has been read is kept if a survey is cut short.
	pagesAtOnce = 256
	// surveyLimit is how long a reader waits for a survey.
	surveyLimit = 3 * time.Second
)

// part is a page's dead legs that have one cause, and one rule that means to retry them or none.
type part struct {
	cause, rule string
	count       int
	// first is when the earliest first failed, and due when the earliest is to be retried.
	first, due message.Instant
}

type pageSurvey struct {
	// counters are those that the page had just before it was read.
	counters []ledger.DeadOnPage
	parts    []part
	// unseen is how many fewer legs were read than counted. They have changed meanwhile, or cannot be read.
	unseen int
}

type queueSurvey struct {
	// basis is the rules that it was made under, and facets the counters that it is up to date with.
	basis  string
	facets []ledger.Facet
	pages  map[ledger.Page]*pageSurvey
}

// survey brings the sums up to date, and visits each.
func (s *Service) survey(ctx context.Context, visit func(*standing, ledger.Place, ledger.Page, *part)) (*standing, error) {
	select {
	case s.surveying <- struct{}{}:
		defer func() { <-s.surveying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	st, err := s.readStanding(ctx)
	if err != nil {
		return nil, err
	}
	facets, err := s.ledger.Facets(ctx, message.StateDead)
	if err != nil {
		return nil, err
	}
	ruled := map[ledger.Place][]ledger.Facet{}
	for _, f := range facets {
		if queue := (ledger.Place{VHost: f.VHost, Queue: f.Queue}); len(st.entries.Of(queue)) > 0 {
			ruled[queue] = append(ruled[queue], f)
		}
	}
	maps.DeleteFunc(s.queues, func(queue ledger.Place, _ *queueSurvey) bool { return ruled[queue] == nil })
	for queue, facets := range ruled {
		if err := s.surveyQueue(ctx, st, queue, facets); err != nil {
			return nil, err
		}
		for page, sums := range s.queues[queue].pages {
			for i := range sums.parts {
				visit(st, queue, page, &sums.parts[i])
			}
		}
	}
	return st, nil
}

func (s *Service) surveyQueue(ctx context.Context, st *standing, queue ledger.Place, facets []ledger.Facet) error {
	rules, basis, oldest := st.entries.Of(queue), "", message.Instant(math.MaxInt64)
	for _, rule := range rules {
		since := st.rules[rule.Name].Since
		basis, oldest = basis+fmt.Sprint(rule, since), min(oldest, cmp.Or(since, oldest))
	}
	q := s.queues[queue]
	if q == nil || q.basis != basis {
		q = &queueSurvey{basis: basis, pages: map[ledger.Page]*pageSurvey{}}
		s.queues[queue] = q
	} else if slices.Equal(q.facets, facets) {
		return nil
	}
	q.facets = nil
	all, err := s.ledger.DeadPages(ctx, queue)
	if err != nil {
		return err
	}
	counters := map[ledger.Page][]ledger.DeadOnPage{}
	for _, dead := range all {
		counters[dead.Page] = append(counters[dead.Page], dead)
	}
	maps.DeleteFunc(q.pages, func(page ledger.Page, sums *pageSurvey) bool { return !slices.Equal(sums.counters, counters[page]) })
	var unread []ledger.Page
	for page, dead := range counters {
		switch sums := q.pages[page]; {
		case sums != nil && sums.unseen > 0:
			// The counters have not moved, so those legs are dead and cannot be read.
			sums.add(part{cause: dead[0].Cause, count: sums.unseen, first: dead[0].First})
			sums.unseen = 0
		case sums != nil:
		case slices.ContainsFunc(dead, func(d ledger.DeadOnPage) bool { return d.Last >= oldest }):
			unread = append(unread, page)
		default:
			q.pages[page] = &pageSurvey{counters: dead}
			for _, d := range dead {
				q.pages[page].add(part{cause: d.Cause, count: d.Count, first: d.First})
			}
		}
	}
	slices.Sort(unread)
	for pages := range slices.Chunk(unread, pagesAtOnce) {
		read, err := s.readPages(ctx, st, queue, pages, counters)
		if err != nil {
			return err
		}
		maps.Copy(q.pages, read)
	}
	if !slices.ContainsFunc(unread, func(page ledger.Page) bool { return q.pages[page].unseen > 0 }) {
		q.facets = facets
	}
	return nil
}

func (s *Service) readPages(ctx context.Context, st *standing, queue ledger.Place, pages []ledger.Page, counters map[ledger.Page][]ledger.DeadOnPage) (map[ledger.Page]*pageSurvey, error) {
	rules, read := st.entries.Of(queue), map[ledger.Page]*pageSurvey{}
	for _, page := range pages {
		read[page] = &pageSurvey{counters: counters[page]}
		for _, dead := range counters[page] {
			read[page].unseen += dead.Count
		}
	}
	filter := ledger.Filter{State: message.StateDead, VHost: queue.VHost, Queue: queue.Queue, Pages: pages, Folded: true, Transient: true}
	for item, err := range s.ledger.Scan(ctx, filter, ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		leg := item.Summary.Leg(queue.Queue)
		p := part{cause: item.CauseOf(leg), count: 1, first: leg.Age()}
		if o := outlook(rules, st.rules, item, leg); o != nil && o.At != 0 {
			p.rule, p.due = o.Rule.Name, o.At
		}
		read[item.Page()].add(p)
		read[item.Page()].unseen--
	}
	return read, nil
}

func (sums *pageSurvey) add(p part) {
	if i := slices.IndexFunc(sums.parts, func(have part) bool { return have.cause == p.cause && have.rule == p.rule }); i >= 0 {
		have := &sums.parts[i]
		have.count, have.first, have.due = have.count+p.count, min(have.first, p.first), min(have.due, p.due)
	} else {
		p.cause = strings.Clone(p.cause)
		sums.parts = append(sums.parts, p)
	}
}

// Share is how a group's dead legs divide between the rules and people.
type Share struct {
	// Due counts, by rule, those that a working rule will retry, the first of them at Next.
	Due  map[string]int
	Next message.Instant
	// Left counts the rest, the oldest of which first failed at Oldest.
	Left   int
	Oldest message.Instant
}

// Shares has each dead group of the queues that have rules. After an error, no leg can be taken to be in a rule's care.
func (s *Service) Shares(ctx context.Context) (map[ledger.Route]*Share, error) {
	if len(s.Entries()) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	shares := map[ledger.Route]*Share{}
	_, err := s.survey(ctx, func(st *standing, queue ledger.Place, _ ledger.Page, p *part) {
		group := ledger.Route{VHost: queue.VHost, Queue: queue.Queue, Cause: p.cause}
		share := shares[group]
		if share == nil {
			share = &Share{Due: map[string]int{}}
			shares[group] = share
		}
		if p.rule != "" && s.held(st, lane{p.rule, queue}, p.due) == "" {
			share.Due[p.rule] += p.count
			share.Next = min(cmp.Or(share.Next, p.due), p.due)
		} else {
			share.Left, share.Oldest = share.Left+p.count, min(cmp.Or(share.Oldest, p.first), p.first)
		}
	})
	if err != nil {
		return nil, err
	}
	return shares, nil
}
