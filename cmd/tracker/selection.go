package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/api"
)

// selectionFlags are what replay, kill and restore share.
type selectionFlags struct {
	IDs    []string `arg:"" optional:"" name:"id" help:"Tracker ids. Without any, the filter selects."`
	Reason string   `placeholder:"TEXT" help:"Why, for the audit record. A kill needs one, unless it names one id."`
	First  *int     `placeholder:"N" help:"Take only the oldest N."`
	Expect *int     `placeholder:"N" help:"Do nothing unless exactly N are selected. Implies --yes."`
	DryRun bool     `help:"Show what would happen, and stop."`
	Yes    bool     `short:"y" help:"Do not ask before acting on a filter."`
	filterFlags
	client
}

func (f *selectionFlags) selection() (api.Selection, error) {
	query, err := f.query(f.IDs...)
	if err == nil && len(query) == 0 {
		err = errors.New("nothing is selected; give tracker ids, or a filter such as --state dead --queue billing")
	}
	s := api.Selection{Filter: map[string]api.Values{}, Terms: api.Terms{First: f.First, Reason: f.Reason, DryRun: true}}
	for name, values := range query {
		s.Filter[name] = values
	}
	return s, err
}

// startJob previews a request, makes it for exactly what was shown, and prints the job's number.
// asked holds s. A dry run gives no job.
func startJob[Request any](ctx context.Context, f *selectionFlags, path, verb string, asked *Request, s *api.Selection) (*api.Job, error) {
	preview, err := post[api.Preview](ctx, &f.client, path, asked)
	if err != nil {
		return nil, err
	}
	showPreview(verb, &preview)
	if f.DryRun {
		return nil, nil
	}
	// A person is not asked to confirm what the server is going to refuse.
	refused := preview.NeedsReason && strings.TrimSpace(f.Reason) == ""
	if !refused && preview.Total > 0 && len(f.IDs) == 0 && !f.Yes && f.Expect == nil {
		if err := confirm(ctx, fmt.Sprintf("Go on and %s %d?", verb, preview.Total)); err != nil {
			return nil, err
		}
	}
	s.DryRun, s.AsOf, s.Expect = false, preview.AsOf, cmp.Or(f.Expect, &preview.Total)
	job, err := post[api.Job](ctx, &f.client, path, asked)
	if err != nil {
		return nil, err
	}
	if _, err = fmt.Println(job.ID); job.State == query.JobAwaitingApproval {
		return nil, awaitsApproval(&job)
	}
	return &job, err
}
