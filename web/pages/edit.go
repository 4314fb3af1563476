package pages

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/templates"
)

// maxEditable bounds the body, and the headers as JSON, in bytes.
const maxEditable = 128 << 10

// editing is stored content as text. A browser changes line endings, so the text has only
// "\n", and a part that comes back as it went keeps its original bytes.
type editing struct {
	templates.EditView
	content    message.Content
	properties wire.Properties
	lineEnding string
}

func plainLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func newEditing(content message.Content) (*editing, error) {
	e := &editing{content: content, lineEnding: "\n"}
	if bytes.Contains(content.Body, []byte("\r\n")) {
		e.lineEnding = "\r\n"
	}
	switch text := plainLines(string(content.Body)); {
	case len(text) > maxEditable:
		e.BodyLocked = "The body is too large to edit here, and is sent as it is."
	case templates.BodyForms(content.Body)[0] == templates.AsHex:
		e.BodyLocked = "The body is not text, and is sent as it is."
	case strings.Contains(text, "\r") || strings.ReplaceAll(text, "\n", e.lineEnding) != string(content.Body):
		e.BodyLocked = "The body mixes line endings, which editing would change, so it is sent as it is."
	default:
		e.Original.Body = text
	}

	var err error
	if e.properties, err = wire.ParseProperties(content.Properties); err != nil {
		e.HeadersLocked = "The headers cannot all be read, so they cannot be edited."
		return e, nil
	}
	var headers bytes.Buffer
	encoder := json.NewEncoder(&headers)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(e.properties.Headers); err != nil {
		return nil, err
	}
	if e.Original.Headers = strings.TrimSpace(headers.String()); headers.Len() > maxEditable {
		e.Original.Headers, e.HeadersLocked = "", "The headers are too large to edit here."
	}
	return e, nil
}

// apply reads a form into Edited, and returns the content that it describes.
func (e *editing) apply(form url.Values) (*message.Content, error) {
	e.Edited = templates.Draft{Body: plainLines(form.Get("body")), Headers: strings.TrimSpace(plainLines(form.Get("headers")))}
	edited := e.content
	switch {
	case e.Edited == e.Original:
		return nil, refusal.Invalidf("nothing has been changed")
	case e.BodyLocked != "" && e.Edited.Body != "", e.HeadersLocked != "" && e.Edited.Headers != "":
		return nil, refusal.Invalidf("that part of the message cannot be edited")
	case len(e.Edited.Body) > 2*maxEditable || len(e.Edited.Headers) > 2*maxEditable:
		return nil, refusal.Invalidf("an edited body or set of headers may have at most %d bytes", 2*maxEditable)
	case e.Edited.Body != e.Original.Body:
		edited.Body = []byte(strings.ReplaceAll(e.Edited.Body, "\n", e.lineEnding))
	}
	if e.Edited.Headers != e.Original.Headers {
		properties := e.properties
		properties.Headers = nil
		err := json.Unmarshal([]byte(e.Edited.Headers), &properties.Headers)
		if err == nil {
			edited.Properties, err = properties.Append(nil)
		}
		if err != nil {
			return nil, refusal.BadField("headers", "the headers cannot be read: %v", err)
		}
	}
	return &edited, nil
}

// editedLeg is the leg that the editor's address or form names.
func editedLeg(c *call, values url.Values) (view templates.LegView, err error) {
	if view.Item, err = c.read.Message(c.ctx, c.Param("id")); err == nil {
		view.Leg, err = query.LegIn(view.Item, values.Get("queue"))
	}
	return view, err
}

// openEditor reveals the content, since what the editor sends back is what is replayed.
func (p *Pages) openEditor(c *call, values url.Values) (*editing, error) {
	view, err := editedLeg(c, values)
	if err != nil {
		return nil, err
	}
	content, err := p.ops.RevealBytes(c.ctx, c.by, view.Item, view.Leg.Copy.Content)
	if err != nil {
		return nil, err
	}
	e, err := newEditing(content)
	if err != nil {
		return nil, err
	}
	e.LegView, e.Edited, e.Pinned = view, e.Original, only(values, "queue", "as_of")
	if c.Request().Method == http.MethodGet {
		e.Pinned = url.Values{"queue": {templates.QueueKey(view.Leg.Queue)}, "as_of": {strconv.FormatInt(int64(templates.AsOf(view.Item)), 10)}}
	}
	if e.Target = values.Get("target"); !view.Leg.Capture.Has(message.QueueUnknown) {
		return e, nil
	}
	r, err := oneLeg(c.ctx, query.VerbReplay, view.Item, e.Pinned)
	if err != nil {
		return nil, err
	}
	preview, err := p.ops.Preview(c.ctx, c.by, r)
	if e.Queues = offered(preview.Offers); !slices.Contains(e.Queues, e.Target) {
		e.Target = strings.TrimSpace(e.Target)
	}
	return e, err
}

// aim sends the edit of a letter whose queue is unknown to the queue that was typed.
func aim(r *ops.JobRequest, leg *message.Leg, target string) error {
	if !leg.Capture.Has(message.QueueUnknown) {
		return nil
	} else if target == "" {
		return refusal.BadField("target", "name the queue to send it to")
	}
	r.Via, r.Target = message.ViaQueue, target
	return nil
}

func (p *Pages) showEditor(c *call, e *editing) error {
	return c.page(templates.SectionMessages, "Edit "+templates.Name(e.Item), templates.Edit(e.EditView))
}

func (p *Pages) edit(c *call) error {
	e, err := p.openEditor(c, c.form)
	if err != nil {
		return err
	}
	return p.showEditor(c, e)
}

// reviewEdit shows the difference. A mistake leaves the text in the editor.
func (p *Pages) reviewEdit(c *call) error {
	e, err := p.openEditor(c, c.form)
	if err != nil {
		return err
	}
	r, err := oneLeg(c.ctx, query.VerbReplay, e.Item, c.form)
	if err != nil {
		return err
	}
	if r.Edit, err = e.apply(c.form); c.ok(err) && c.ok(aim(&r, e.Leg, e.Target)) {
		if preview, err := p.ops.Preview(c.ctx, c.by, r); c.ok(err) {
			e.Preview = &preview
		}
	}
	return p.showEditor(c, e)
}

func (p *Pages) replayEdit(c *call) error {
	view, err := editedLeg(c, c.form)
	if err != nil {
		return err
	}
	r, err := oneLeg(c.ctx, query.VerbReplay, view.Item, c.form)
	if err != nil {
		return err
	}
	if err := aim(&r, view.Leg, c.form.Get("target")); err != nil {
		return err
	}
	job, err := p.ops.StartEdit(c.ctx, c.by, r, view.Leg, func(original message.Content) (*message.Content, error) {
		e, err := newEditing(original)
		if err != nil {
			return nil, err
		}
		return e.apply(c.form)
	})
	if err != nil {
		return err
	} else if job.State == query.JobAwaitingApproval {
		return c.goTo(templates.JobPath(job.ID))
	}
	return c.goTo(templates.MessagePath(view.Item.ID))
}
