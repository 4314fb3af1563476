package pages

import (
	"crypto/rand"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// describe writes a filter for the audit record.
func describe(filter url.Values) string {
	var parts []string
	for _, name := range request.FilterNames() {
		for _, value := range filter[name] {
			if strings.ContainsAny(value, " \t\n\"") {
				value = strconv.Quote(value)
			}
			parts = append(parts, name+"="+value)
		}
	}
	return strings.Join(parts, " ")
}

// setOf reads which legs a job is for, and where a replay sends them.
func (p *Pages) setOf(values url.Values) (replay.Request, error) {
	r := replay.Request{Selection: describe(request.FilterQuery(values)), Duplicates: values.Get("duplicates") == "on", Target: values.Get("target")}
	via, known := map[string]message.Via{
		"": message.ViaLeg, "exchange": message.ViaExchange, "queue": message.ViaQueue, "source": message.ViaSource,
	}[values.Get("via")]
	if r.Via = via; !known {
		return r, request.Invalid("via must be exchange, queue or source")
	}
	first, err := wholeNumber(values, "first")
	if err != nil {
		return r, err
	} else if first == 0 && strings.TrimSpace(values.Get("first")) != "" {
		return r, request.Invalid("first must be at least 1; leave it empty to take all")
	}
	r.First = int(first)
	r.Filter, err = p.Filter(values)
	return r, err
}

// preview shows what a job would do. It changes nothing.
func (p *Pages) preview(verb ledger.Verb) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx, query := c.Request().Context(), c.QueryParams()
		if err := refuseUnknown(query); err != nil {
			return err
		}
		view := templates.PreviewView{Verb: verb, Filter: request.FilterQuery(query), Choices: only(query, "first", "via", "target", "duplicates")}
		maps.Copy(view.Choices, view.Filter)
		routes, err := p.routes(ctx)
		if err != nil {
			return err
		}
		// A typed name loses its stray spaces, unless a queue really has them.
		if view.Queues = routes.Queues; !slices.Contains(view.Queues, query.Get("target")) {
			view.Choices = templates.With(view.Choices, "target", strings.TrimSpace(query.Get("target")))
		}
		if view.Choices.Get("via") != "queue" && query.Has("via") {
			view.Choices.Del("target")
		}
		r, err := p.setOf(view.Choices)
		if err != nil {
			return err
		}
		if view.Via = r.Via; verb == ledger.VerbReplay {
			view.Preview, err = p.Replays.Preview(ctx, r)
			p.maskPreview(&view.Preview)
		} else {
			view.Preview.Count, err = p.Replays.Count(ctx, verb, r)
		}
		if err != nil {
			return err
		}
		if route, named := groupOf(r.Filter); named {
			if view.Group, err = p.group(ctx, route); err != nil {
				return err
			}
		}
		// "15m" would mean another stretch by the time of the click.
		view.Frozen = templates.With(view.Choices, "since", exactly(r.Filter.Since), "until", exactly(r.Filter.Until),
			"as_of", strconv.FormatInt(int64(view.Preview.AsOf), 10), "expect", strconv.Itoa(view.Preview.Total), "key", rand.Text())
		return p.live(c).page(templates.SectionDead, view.Title(), templates.Preview(view))
	}
}

// refuseUnknown keeps a misspelt condition from widening a set.
func refuseUnknown(query url.Values) error {
	known := append(request.FilterNames(), "first", "via", "target", "duplicates")
	for name := range query {
		if !slices.Contains(known, name) {
			return request.Invalid("%.60q is not a condition; use %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func exactly(at message.Instant) string {
	if at == 0 {
		return ""
	}
	return at.Time().Format(time.RFC3339Nano)
}

// confirm starts the job that a preview showed, or refuses if the set is no longer that one.
func (p *Pages) confirm(verb ledger.Verb) echo.HandlerFunc {
	return func(c echo.Context) error {
		form, err := formOf(c)
		if err != nil {
			return err
		}
		r, err := p.setOf(form)
		if err != nil {
			return err
		}
		if err := readTerms(&r, form); err != nil {
			return err
		}
		if verb == ledger.VerbKill && r.Reason == "" {
			return request.Invalid("give a reason for the kill")
		}
		job, err := p.start(c, verb, r)
		if err != nil {
			return err
		}
		return p.goTo(c, templates.JobPath(job.ID))
	}
}

func readTerms(r *replay.Request, form url.Values) error {
	numbers := map[string]int64{}
	for _, name := range []string{"as_of", "expect", "rate"} {
		n, err := wholeNumber(form, name)
		if numbers[name] = n; err != nil {
			return err
		}
	}
	if numbers["as_of"] == 0 || numbers["expect"] == 0 {
		return request.Invalid("a job is started from its preview, which gives as_of and expect")
	}
	r.AsOf, r.Expect, r.Rate = message.Instant(numbers["as_of"]), new(int(numbers["expect"])), float64(numbers["rate"])
	r.Reason, r.Key, r.Canary = strings.TrimSpace(form.Get("reason")), form.Get("key"), new(form.Has("canary"))
	if text := strings.TrimSpace(form.Get("watch")); text != "" {
		var err error
		if r.Watch, err = timetext.ParseDuration(text); err != nil {
			return request.Invalid("the canary's wait: %s", err)
		}
	}
	return nil
}
