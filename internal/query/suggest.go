package query

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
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
	item    *Item
	content message.Content
}

// samples reads the newest few messages of each filter.
func (r *Reader) samples(ctx context.Context, filters ...Filter) ([]sample, error) {
	var samples []sample
	contents := r.parts.Ledger.ContentReader()
	for _, filter := range filters {
		listing, err := r.Live().List(ctx, filter, 0, sampledMessages)
		if err != nil {
			return nil, err
		}
		for _, item := range listing.Items {
			if ref := filter.LegToShow(item).Copy.Content; ref.Size() <= maxSampledBody {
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

// Fields lists the headers and JSON fields of the newest few messages that match.
func (r *Reader) Fields(ctx context.Context, filters ...Filter) ([]string, error) {
	samples, err := r.samples(ctx, filters...)
	names := map[string]bool{}
	for _, s := range samples {
		o := r.parts.masks().open(s.content)
		r.parts.masks().mask(s.item, o)
		for _, header := range o.properties.Headers {
			names["header."+header.Key] = true
		}
		if len(o.body.Parts) > 0 && len(o.body.Parts[0]) <= maxSampledBody {
			addMembers(names, "body", o.body.Parts[0], maxFieldDepth)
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
		addMembers(names, path, elements[0], depth-1)
	case path != "body":
		names[path] = true
	}
}

// Suggest completes the last word in the search box: a field's name or, after its colon, a value.
func (r *Reader) Suggest(ctx context.Context, word string) ([]string, error) {
	recent := []Filter{{Filter: ledger.Filter{State: message.StateDead}}, {}}
	name, typed, named := strings.Cut(word, ":")
	var choices []string
	var err error
	if named {
		choices, err = r.suggestValues(ctx, name, recent)
	} else if typed = name; typed == "" {
		keys := r.KeyNames()
		choices = slices.Concat(keys[:min(len(keys)-1, shownSuggestions/4)], []string{"state", "queue", "since", "type", "body.", "header."})
	} else {
		choices, err = r.Fields(ctx, recent...)
		choices = slices.Concat(r.KeyNames(), BoxFields(), choices)
	}
	words := []string{}
	for _, choice := range choices {
		switch {
		case len(words) == shownSuggestions || len(choice) > maxSuggestedSize || !strings.Contains(strings.ToLower(choice), strings.ToLower(strings.Trim(typed, `"`))):
		case named:
			words = append(words, name+":"+BoxText([]string{choice}, nil))
		case strings.HasSuffix(choice, "."):
			words = append(words, choice)
		case !strings.ContainsAny(choice, ` :"`):
			words = append(words, choice+":")
		}
	}
	return words, err
}

func (r *Reader) suggestValues(ctx context.Context, name string, recent []Filter) (values []string, err error) {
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
	case "queue", "exchange":
		routes, err := r.Routes(ctx)
		for _, known := range routes.named(name) {
			values = append(values, pattern.Quote(known))
		}
		return values, err
	}
	masks := r.parts.masks()
	field, unknown := ParseField(name, masks)
	samples, err := r.samples(ctx, recent...)
	for _, s := range samples {
		if unknown == nil {
			values = append(values, field.values(s.item, s.content, true)...)
		}
		for _, k := range masks.allKeys() {
			if strings.EqualFold(k.name, name) {
				o := masks.open(s.content)
				masks.mask(s.item, o)
				values = append(values, k.values(o)...)
			}
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return value == "" || strings.Contains(value, mask.Hidden) })
	slices.Sort(values)
	return slices.Compact(values), err
}
