package pages

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
)

const (
	sampledMessages  = 20
	maxSampledBody   = 64 << 10
	maxFields        = 200
	maxFieldDepth    = 3
	shownSuggestions = 8
	maxSuggestedSize = 100
)

// sample is a message whose fields and values are offered.
type sample struct {
	item    *ledger.Item
	content message.Content
}

// samples reads the newest few messages of each filter.
func (p *Pages) samples(ctx context.Context, filters ...ledger.Filter) ([]sample, error) {
	var samples []sample
	contents := p.Ledger.ContentReader()
	for _, filter := range filters {
		listing, err := p.Ledger.List(ctx, filter, 0, sampledMessages)
		if err != nil {
			return nil, err
		}
		for _, item := range listing.Items {
			if ref := legToShow(item, &filter).Copy.Content; ref.Size() <= maxSampledBody {
				content, err := contents.Read(ctx, ref)
				if err != nil && !errors.Is(err, ledger.ErrNotFound) {
					return nil, err
				}
				samples = append(samples, sample{item, content})
			}
		}
	}
	return samples, nil
}

// suggestFields lists the headers and JSON fields of the newest few messages that match.
func (p *Pages) suggestFields(ctx context.Context, filters ...ledger.Filter) ([]string, error) {
	samples, err := p.samples(ctx, filters...)
	names := map[string]bool{}
	for _, s := range samples {
		properties, _ := wire.ParseProperties(s.content.Properties) // Unreadable headers suggest nothing.
		for _, header := range properties.Headers {
			names["header."+header.Key] = true
		}
		if body := payload.Open(&properties, s.content.Body).Parts[0]; len(body) <= maxSampledBody {
			addMembers(names, "body", p.Mask.Body(body), maxFieldDepth)
		}
	}
	delete(names, "header."+message.IDHeader)
	sorted := slices.Sorted(maps.Keys(names))
	return sorted[:min(len(sorted), maxFields)], err
}

func addMembers(names map[string]bool, path string, text []byte, depth int) {
	var members map[string]json.RawMessage
	var elements []json.RawMessage
	switch {
	case depth > 0 && json.Unmarshal(text, &members) == nil && members != nil:
		for name, member := range members {
			addMembers(names, path+"."+name, member, depth-1)
		}
	case depth > 0 && json.Unmarshal(text, &elements) == nil && len(elements) > 0:
		addMembers(names, path+".0", elements[0], depth-1)
	case path != "body":
		names[path] = true
	}
}

// suggest completes the last word in the search box: a field's name or, after its colon, a value.
func (p *Pages) suggest(c echo.Context) error {
	ctx, recent := c.Request().Context(), []ledger.Filter{{State: message.StateDead, Folded: true}, {Folded: true}}
	name, typed, named := strings.Cut(c.QueryParam("word"), ":")
	var choices []string
	var err error
	if named {
		choices, err = p.suggestValues(ctx, name, recent)
	} else if typed = name; typed == "" {
		choices = []string{"state", "queue", "since", "type", "body.", "header."}
	} else {
		choices, err = p.suggestFields(ctx, recent...)
		choices = append(request.BoxFields(), choices...)
	}
	if err != nil {
		return err
	}
	words := []string{}
	for _, choice := range choices {
		switch {
		case len(words) == shownSuggestions || len(choice) > maxSuggestedSize || !strings.Contains(strings.ToLower(choice), strings.ToLower(strings.Trim(typed, `"`))):
		case named:
			words = append(words, name+":"+request.BoxText([]string{choice}))
		case strings.HasSuffix(choice, "."):
			words = append(words, choice)
		case !strings.ContainsAny(choice, ` :"`):
			words = append(words, choice+":")
		}
	}
	return c.JSON(http.StatusOK, words)
}

func (p *Pages) suggestValues(ctx context.Context, name string, recent []ledger.Filter) (values []string, err error) {
	switch strings.ToLower(name) {
	case "state":
		for _, state := range slices.Backward(message.States()) {
			values = append(values, state.String())
		}
		return values, nil
	case "event":
		for _, kind := range message.Kinds() {
			values = append(values, kind.String())
		}
		return values, nil
	case "since", "until":
		return []string{"15m", "1h", "today", "yesterday", "7d"}, nil
	case "queue":
		routes, err := p.routes(ctx)
		return routes.Queues, err
	case "exchange":
		routes, err := p.routes(ctx)
		return routes.Exchanges, err
	}
	field, unknown := request.ParseField(name, p.Mask)
	samples, err := p.samples(ctx, recent...)
	for i := 0; i < len(samples) && unknown == nil; i++ {
		if value, present := field.Value(samples[i].item, samples[i].content); present && value != "" && !strings.Contains(value, mask.Hidden) {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values), err
}
