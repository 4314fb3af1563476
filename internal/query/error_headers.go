package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// sampledLetters are read of each group, and maxSampledGroups bounds the groups.
	sampledLetters   = 5
	maxSampledGroups = 10
)

// HeaderAdvice is an application's own error format, as a group's letters suggest it.
type HeaderAdvice struct {
	// Cause is the header that seems to hold the error.
	Cause string
	// YAML is what to paste into the configuration file.
	YAML string
}

// AddAdvice looks for a likely error header in the newest letters of the groups that have no cause, or only the broker's word.
func (r *Reader) AddAdvice(ctx context.Context, groups []*Group) (err error) {
	for i, sampled := 0, 0; i < len(groups) && sampled < maxSampledGroups && err == nil; i++ {
		switch g := groups[i]; g.Cause {
		case format.ReasonUnknown, format.ReasonRejected, format.ReasonExpired:
			sampled++
			g.Advice, err = r.advise(ctx, g)
		}
	}
	return err
}

func (r *Reader) advise(ctx context.Context, g *Group) (*HeaderAdvice, error) {
	filter := Filter{Filter: ledger.Filter{State: g.State, VHost: g.VHost, Queue: cmp.Or(g.Queue, NoQueue), Cause: g.Cause}}
	newest, err := r.Live().List(ctx, filter, 0, sampledLetters)
	var letters []wire.Table
	var source string
	for _, item := range newest.Items {
		leg := filter.LegToShow(item)
		content, err := r.parts.Ledger.Content(ctx, leg.Copy.Content)
		if errors.Is(err, ledger.ErrNotFound) || leg.Source == "" {
			continue
		} else if err != nil {
			return nil, err
		}
		properties, _ := wire.ParseProperties(content.Properties) // Unreadable headers suggest nothing.
		letters, source = append(letters, properties.Headers), leg.Source
	}
	found, likely := format.Suggest(letters)
	if formats := r.parts.Publisher.Formats; !likely || formats != nil && formats().Stale(g.VHost, g.Queue, source) != nil {
		return nil, err
	}
	settings := []string{"cause: " + strconv.Quote(found.Cause)}
	if found.Queue != "" {
		settings = append(settings, "queue: "+strconv.Quote(found.Queue))
	}
	if len(found.Drop) > 0 {
		for i, name := range found.Drop {
			found.Drop[i] = strconv.Quote(name)
		}
		settings = append(settings, "drop: ["+strings.Join(found.Drop, ", ")+"]")
	}
	match := pattern.Pattern{Name: pattern.Glob{source}, VHost: pattern.Glob{g.VHost}}
	return &HeaderAdvice{found.Cause, fmt.Sprintf("queues:\n  - match: [%q]\n    error-headers:\n      %s\n", match.String(), strings.Join(settings, "\n      "))}, err
}
