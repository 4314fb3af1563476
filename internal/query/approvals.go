package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
)

// requests keeps those of some jobs that await approval which the reader may see.
func (r *Reader) requests(jobs []Job, err error) ([]Job, error) {
	return slices.DeleteFunc(jobs, func(job Job) bool { return !r.hasJob(&job) }), err
}

// AwaitingJobs lists the jobs that await approval, oldest first.
func (r *Reader) AwaitingJobs(ctx context.Context) ([]Job, error) {
	return r.requests(r.parts.Ledger.AwaitingJobs(ctx))
}

// AwaitingOn lists those that would act on a leg.
func (r *Reader) AwaitingOn(ctx context.Context, item *Item, leg *message.Leg) ([]Job, error) {
	return r.requests(r.parts.Ledger.AwaitingOn(ctx, item, leg))
}

// NotedIn lists the dead groups that have a note, among those that a job which awaits approval draws from.
func (r *Reader) NotedIn(ctx context.Context, job *Job) ([]*Group, error) {
	groups, err := r.Noted(ctx, Filter{})
	for i := 0; i < len(groups) && err == nil; i++ {
		groups[i].Awaiting, err = r.requests(r.parts.Ledger.AwaitingIn(ctx, groups[i].Route))
	}
	return slices.DeleteFunc(groups, func(g *Group) bool {
		return !slices.ContainsFunc(g.Awaiting, func(waiting Job) bool { return waiting.ID == job.ID })
	}), err
}

// Edit is what a replay would send in place of a message's content.
type Edit struct {
	ID            message.ID
	Before, After EditText
	// Masked means that values are hidden on both sides, so that a change in one does not show.
	Masked bool
}

// EditText is a content as it is compared.
type EditText struct{ Properties, Body string }

// Edit compares what a request sends with the leg's content before any edit. It is for ops, which audits a reveal.
func (p *Parts) Edit(ctx context.Context, item *Item, leg *message.Leg, r *replay.Request, revealed bool) (*Edit, error) {
	secrets, err := p.Secrets(ctx, item)
	if err != nil {
		return nil, err
	}
	var sides [2]message.Content
	for i, revision := range []message.Revision{message.Original, r.Revision} {
		numbered := item
		if revision > 0 {
			// A job numbers its edit among those of every team.
			if numbered, err = p.Ledger.Get(ctx, item.ID); err != nil {
				return nil, err
			}
		}
		ref, _ := numbered.Revision(leg, revision) // One that is not there is shown as empty.
		if sides[i], err = p.Ledger.Content(ctx, ref); err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return nil, err
		}
	}
	if r.Edit != nil {
		sides[1] = *r.Edit
	}
	if secrets.LearnContent(sides[1]); revealed {
		secrets = nil
	}
	edit := &Edit{ID: item.ID, Masked: secrets != nil && secrets.Found()}
	if edit.Before, err = p.editText(sides[0], secrets); err == nil {
		edit.After, err = p.editText(sides[1], secrets)
	}
	return edit, err
}

// editText masks nothing if secrets is nil.
func (p *Parts) editText(content message.Content, secrets *mask.Secrets) (EditText, error) {
	o := p.masks().open(content)
	if secrets != nil {
		o.mask(secrets)
	}
	properties, err := json.Marshal(o.properties, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	body := bytes.Join(o.body.Parts, []byte("\n"))
	if !utf8.Valid(body) {
		return EditText{string(properties), fmt.Sprintf("%q", body)}, err
	}
	return EditText{string(properties), string(body)}, err
}
