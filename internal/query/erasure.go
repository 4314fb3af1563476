package query

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

// minQuoted is the fewest characters of a word in a reason that could name somebody.
const minQuoted = 5

// ErasureFilter is a filter that sees masked values. It is for ops, which gives it to admins alone and audits that.
type ErasureFilter struct {
	ledger.Filter
	// Sought are the values in its conditions, and Record is the filter without them.
	Sought ledger.Sought
	Record string

	masks Masks
	// whole are the addresses and numbers among its words. Part of a longer one is somebody else's.
	whole []string
}

// ErasureFilter reads a filter's conditions again, without the masks.
func (p *Parts) ErasureFilter(conditions url.Values) (ErasureFilter, error) {
	masks := p.masks()
	masks.off = true
	parsed, err := ParseFilter(conditions, time.Now(), masks)
	if err != nil {
		return ErasureFilter{}, err
	}
	f := ErasureFilter{Filter: parsed.Unmasked(), masks: masks}
	// A masked value is not in the index.
	if k, value, err := masks.parseKey(conditions.Get("key")); err == nil && k.name != TraceKey &&
		(p.Mask.Text(value) != value || slices.ContainsFunc(k.fields, func(f Field) bool { return IsMasked(f.name, p.Mask) })) {
		f.Key = ledger.ContentKey{}
	}
	record := f.takeValues(parsed)
	f.Record = f.Sought.Blanker().Own(Filter{Conditions: record}.String())
	return f, nil
}

// takeValues fills Sought, and returns the conditions with a mark in place of each value.
func (f *ErasureFilter) takeValues(parsed Filter) url.Values {
	record := maps.Clone(parsed.Conditions)
	var words, routes []string
	for _, name := range FilterNames() {
		for i, text := range parsed.Conditions[name] {
			label, value := valueIn(name, text)
			if value == "" {
				continue
			}
			record[name] = slices.Clone(record[name])
			record[name][i] = label + ledger.Erased
			switch {
			case name == "cause": // Its messages' own causes are taken.
			case name == "routing_key" || strings.HasPrefix(label, "routing_key"):
				routes = append(routes, value)
			case (name == "q" || name == "where") && !ledger.IsIdentifier(value):
				words = append(words, value)
			default:
				f.Sought = append(f.Sought, []string{value})
			}
			if name == "q" && ledger.IsIdentifier(value) {
				f.whole = append(f.whole, string(comparableText([]byte(value))))
			}
		}
	}
	// A key's short value says something only beside its name.
	if key := parsed.key; key.Value != "" && utf8.RuneCountInString(key.Value) < minQuoted {
		f.Sought = append(f.Sought, []string{key.String()})
	}
	// Beside an address, a number or an id, plain words only narrow the search, and name nobody where they stand alone.
	if len(words) > 0 && len(f.Sought) == 0 {
		f.Sought = ledger.Sought{words}
	} else if len(words) > 0 {
		for _, value := range f.Sought {
			f.Sought = append(f.Sought, slices.Concat(value, words))
		}
	}
	// Beside a value, a routing key only narrows the search.
	if len(f.Sought) == 0 && len(routes) > 0 {
		f.Sought = ledger.Sought{routes}
	}
	return record
}

// valueIn splits a condition that may quote a customer into its label and its value. Any other has no value.
func valueIn(name, text string) (label, value string) {
	cut := -1
	switch name {
	case "q", "message_id", "correlation_id", "any_id", "routing_key", "cause":
	case "key":
		cut = strings.Index(text, ":")
	case "where":
		if cut = strings.IndexAny(text, "=~"); cut < 0 || strings.TrimSpace(text[:cut]) == "type" {
			return "", ""
		}
	default:
		return "", ""
	}
	return text[:cut+1], strings.TrimSpace(text[cut+1:])
}

// HasValue reports whether some conditions look for a value that may be a customer's.
func HasValue(conditions url.Values) bool {
	return slices.ContainsFunc([]string{"q", "key", "where", "message_id", "correlation_id", "any_id"}, conditions.Has)
}

// Identifiers lists the words in a text, such as a reason, that look like an address or a number of somebody's.
func Identifiers(text string) (words []string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"<>()[],;:=/`, r) }) {
		word = bare(word)
		if _, err := message.ParseID(word); err != nil && ledger.IsIdentifier(word) && utf8.RuneCountInString(word) >= minQuoted {
			words = append(words, word)
		}
	}
	return words
}

// Examined is what a closer look at a match shows.
type Examined struct {
	// OnlyPart means that an address or a number that was sought is there only as part of a longer one.
	OnlyPart bool
	// Quoted lists those of the words asked about that the message has.
	Quoted []string
}

// Examine reads a match's contents, if there is anything to look for.
func (f *ErasureFilter) Examine(ctx context.Context, item *Item, contents *ledger.ContentReader, words []string) (found Examined, _ error) {
	if len(f.whole)+len(words) == 0 {
		return found, nil
	}
	texts := descriptionOf(item, true)
	var read []int64
	for ref := range item.Contents {
		if slices.Contains(read, ref.Offset) {
			continue
		}
		content, err := contents.Read(ctx, ref)
		if read = append(read, ref.Offset); err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return found, err
		}
		o := f.masks.open(content)
		for _, part := range o.body.Parts {
			texts = append(texts, string(part))
		}
		for _, header := range o.properties.Headers {
			texts = append(texts, header.Value.String())
		}
		texts = append(texts, o.properties.ReplyTo, o.properties.UserID)
	}
	for _, word := range f.whole {
		if anywhere, whole := standing(word, texts); anywhere && !whole {
			return Examined{OnlyPart: true}, nil
		}
	}
	for _, word := range words {
		if _, whole := standing(string(comparableText([]byte(word))), texts); whole {
			found.Quoted = append(found.Quoted, word)
		}
	}
	return found, nil
}

// standing reports whether some texts have a word, in any case, and whether one has it whole.
func standing(word string, texts []string) (anywhere, whole bool) {
	for _, text := range texts {
		// In binary data, the byte before a text may be its length.
		binary := !utf8.ValidString(text) || strings.ContainsRune(text, 0)
		for layer, before := 0, ""; layer <= maxEscapes && text != before; layer++ {
			lower := string(comparableText([]byte(text)))
			for from := 0; strings.Contains(lower[from:], word); from++ {
				from += strings.Index(lower[from:], word)
				if anywhere = true; binary || !continues(lower[:from], word, lower[from+len(word):]) {
					return true, true
				}
			}
			before, text = text, mask.Unescape(text)
		}
	}
	return anywhere, false
}

// continues reports whether what stands beside an address or a number makes it another, as in nada@example.com or 482130.
func continues(before, word, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(word)
	last, _ := utf8.DecodeLastRuneInString(word)
	next, _ := utf8.DecodeRuneInString(after)
	joins := unicode.IsDigit
	if strings.Contains(word, "@") {
		joins = isLetterOrDigit
	}
	return joins(previous) && joins(first) || joins(last) && joins(next)
}
