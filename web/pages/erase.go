package pages

import (
	"crypto/rand"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

// Every step of an erasure is a POST, so that no address, history or proxy's log has the value.

func (p *Pages) askToErase(c *call) error {
	return c.page(templates.SectionJobs, "Erase", templates.Erase(templates.EraseView{}))
}

// erasureOf reads a filter's conditions, and the box's on top of them.
func erasureOf(c *call) (r ops.ErasureRequest, err error) {
	for name := range c.form {
		if !slices.Contains(append(query.FilterNames(), "text", "kill_held", "reason", "as_of", "expect", "once"), name) {
			return r, refusal.Invalidf("%.60q is not a condition; use %s", name, strings.Join(query.FilterNames(), ", "))
		}
	}
	if r.Conditions, err = query.ParseBox(c.form.Get("text"), c.now, c.read.KeyNames()); err != nil {
		return r, inText(err)
	}
	for name, values := range query.Conditions(c.form) {
		r.Conditions[name] = append(r.Conditions[name], values...)
	}
	r.KillHeld, r.Reason, r.Key = c.form.Has("kill_held"), c.form.Get("reason"), c.form.Get("once")
	return r, nil
}

// inText puts a mistake in the conditions at the box.
func inText(err error) error {
	if refused := refusal.Of(err); refused != nil && refused.Kind == refusal.Invalid {
		refused.Field = "text"
	}
	return err
}

func (p *Pages) previewErasure(c *call) error {
	r, err := erasureOf(c)
	if err != nil {
		return err
	}
	filter, err := c.read.Filter(r.Conditions)
	if err != nil {
		return inText(err)
	}
	// "15m" would mean another stretch by the time of the click.
	r.Conditions = templates.With(filter.Conditions, "since", exactly(filter.Since), "until", exactly(filter.Until))
	preview, err := p.ops.PreviewErasure(c.ctx, c.by, r)
	if err != nil {
		return inText(err)
	}
	view := templates.EraseView{Text: c.form.Get("text"), Given: query.Conditions(c.form), Filter: r.Conditions, Preview: &preview, Incomplete: c.read.Incomplete(c.ctx)}
	view.Frozen = templates.With(r.Conditions, "kill_held", c.form.Get("kill_held"),
		"as_of", strconv.FormatInt(int64(preview.AsOf), 10), "expect", strconv.Itoa(preview.Total), "once", rand.Text())
	if view.Examples, err = c.read.Named(c.ctx, preview.Examples); err != nil {
		return err
	}
	return c.page(templates.SectionJobs, "Erase", templates.Erase(view))
}

func (p *Pages) startErasure(c *call) error {
	r, err := erasureOf(c)
	if err != nil {
		return err
	}
	if r.AsOf, r.Expect, err = previewed(c.form); err != nil {
		return err
	}
	job, err := p.ops.StartErasure(c.ctx, c.by, r)
	if err != nil {
		return err
	}
	return c.goTo(templates.JobPath(job.ID))
}

func previewed(form url.Values) (message.Version, *int, error) {
	asOf, err := wholeNumber(form, "as_of")
	if err != nil {
		return 0, nil, err
	} else if asOf == 0 || form.Get("expect") == "" {
		return 0, nil, refusal.Invalidf("an erasure is started from its preview, which gives as_of and expect")
	}
	expect, err := wholeNumber(form, "expect")
	return message.Version(asOf), new(int(expect)), err
}
