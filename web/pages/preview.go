package pages

import (
	"context"
	"crypto/rand"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/templates"
)

// setOf reads which legs a job is for, and where a replay sends them.
func setOf(ctx context.Context, verb query.Verb, values url.Values) (r ops.JobRequest, err error) {
	r.Verb, r.Duplicates, r.Target = verb, values.Get("duplicates") == "on", values.Get("target")
	via, known := map[string]message.Via{
		"": message.ViaLeg, "exchange": message.ViaExchange, "queue": message.ViaQueue, "source": message.ViaSource,
	}[values.Get("via")]
	if r.Via = via; !known {
		return r, refusal.BadField("via", "via must be exchange, queue or source")
	}
	if r.Revision, err = message.ParseRevision(values.Get("version")); err != nil {
		return r, refusal.BadField("version", "%s", err)
	}
	first, err := wholeNumber(values, "first")
	if err != nil {
		return r, err
	} else if first == 0 && strings.TrimSpace(values.Get("first")) != "" {
		return r, refusal.BadField("first", "first must be at least 1; leave it empty to take all")
	}
	r.First = int(first)
	r.Select, err = read(ctx).Filter(values)
	return r, err
}

// preview shows what a job would do. It changes nothing.
func (p *Pages) preview(verb query.Verb) func(*call) error {
	return func(c *call) error {
		view := templates.PreviewView{Verb: verb, Filter: query.Conditions(c.form), Choices: only(c.form, "first", "via", "target", "duplicates", "version")}
		maps.Copy(view.Choices, view.Filter)
		// A misspelt condition gets no form, whose next preview would be without it.
		if err := refuseUnknown(c.form); err != nil {
			return err
		}
		view.Refused = !c.ok(p.fillPreview(c, &view))
		view.Incomplete = c.read.Incomplete(c.ctx)
		return c.page(templates.SectionDead, view.Title(), templates.Preview(view))
	}
}

func (p *Pages) fillPreview(c *call, view *templates.PreviewView) error {
	routes, err := c.read.Routes(c.ctx)
	if err != nil {
		return err
	}
	// A typed name loses the spaces around it, unless a queue really has them.
	if view.Queues = routes.Queues; !slices.Contains(view.Queues, c.form.Get("target")) {
		view.Choices = templates.With(view.Choices, "target", strings.TrimSpace(c.form.Get("target")))
	}
	if view.Choices.Get("via") != "queue" && c.form.Has("via") {
		view.Choices.Del("target")
	}
	r, err := setOf(c.ctx, view.Verb, view.Choices)
	if view.Via = r.Via; !c.ok(err) || !c.ok(r.Check()) || c.checking() {
		return nil
	}
	if view.Preview, err = p.ops.Preview(c.ctx, c.by, r); err != nil {
		return err
	}
	if view.Preview.QueueUnknown > 0 {
		view.Queues = offered(view.Preview.Offers)
	}
	// "15m" would mean another stretch by the time of the click.
	view.Frozen = templates.With(view.Choices, "since", exactly(r.Select.Since), "until", exactly(r.Select.Until),
		"as_of", strconv.FormatInt(int64(view.Preview.AsOf), 10), "expect", strconv.Itoa(view.Preview.Total), "once", rand.Text())
	view.Group, err = c.read.Group(c.ctx, r.Select)
	return err
}

func offered(offers []replay.Offer) (queues []string) {
	for _, offer := range offers {
		queues = append(queues, offer.Queue)
	}
	return queues
}

// refuseUnknown keeps a misspelt condition from widening a set.
func refuseUnknown(params url.Values) error {
	known := append(query.FilterNames(), "first", "via", "target", "duplicates", "version")
	for name := range params {
		if !slices.Contains(known, name) {
			return refusal.Invalidf("%.60q is not a condition; use %s", name, strings.Join(known, ", "))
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
func (p *Pages) confirm(verb query.Verb) func(*call) error {
	return func(c *call) error {
		r, err := setOf(c.ctx, verb, c.form)
		if err != nil {
			return err
		}
		if err := readTerms(&r.Request, c.form); err != nil {
			return err
		}
		job, err := p.ops.Start(c.ctx, c.by, r)
		if err != nil {
			return err
		}
		return c.goTo(templates.JobPath(job.ID))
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
		return refusal.Invalidf("a job is started from its preview, which gives as_of and expect")
	}
	r.AsOf, r.Expect, r.Rate = message.Version(numbers["as_of"]), new(int(numbers["expect"])), float64(numbers["rate"])
	r.Reason, r.Key, r.Canary = form.Get("reason"), form.Get("once"), new(form.Has("canary"))
	if text := strings.TrimSpace(form.Get("watch")); text != "" {
		var err error
		if r.Watch, err = timetext.ParseDuration(text); err != nil {
			return refusal.BadField("watch", "the canary's wait: %s", err)
		}
	}
	return nil
}
