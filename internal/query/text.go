package query

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// maxHints bounds the passes over a message that has them all.
const maxHints = 8

// maxEscapes bounds the layers of escapes that are undone.
const maxEscapes = 3

// hintsFor cuts texts into the parts that are stored as they are typed, longest first.
// It leaves out what some writer of JSON, XML or URLs escapes, and so the letters whose cases the ledger does not know.
func hintsFor(texts []string) (hints []string) {
	for _, text := range texts {
		hints = append(hints, strings.FieldsFunc(norm.NFC.String(text), func(r rune) bool {
			return r > unicode.MaxASCII || !isLetterOrDigit(r) && !strings.ContainsRune("-_.", r)
		})...)
	}
	slices.SortStableFunc(hints, func(a, b string) int { return len(b) - len(a) })
	return hints[:min(len(hints), maxHints)]
}

// unseen is the texts, in lower case, that a message has yet to show.
type unseen [][]byte

// comparableText is the same in either case, and whether or not an accent is a character of its own.
func comparableText(text []byte) []byte { return norm.NFC.Bytes(bytes.ToLower(text)) }

func (u *unseen) strike(shown []byte) {
	if len(*u) > 0 && len(shown) > 0 {
		// A mask is not text: a search for part of it would match only if the secret had those letters too.
		if shown = comparableText(shown); bytes.Contains(shown, []byte(mask.Hidden)) {
			shown = bytes.ReplaceAll(shown, []byte(mask.Hidden), []byte{0})
		}
		*u = slices.DeleteFunc(*u, func(text []byte) bool { return bytes.Contains(shown, text) })
	}
}

// searchBody reads a body as it is and as its escapes read: those of JSON, and then of text within text, markup and forms.
func (u *unseen) searchBody(body []byte) {
	if u.strike(body); len(*u) == 0 || !bytes.ContainsAny(body, `\%&+`) {
		return
	}
	if bytes.Contains(body, []byte(`\u`)) { // Only a JSON reader joins the halves of a surrogate pair.
		var plain []byte
		decoder := bodyDecoder(body)
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() == '"' {
				plain = append(append(plain, token.String()...), 0)
			}
		}
		u.strike(plain)
	}
	text := string(body)
	if strings.Contains(text, "=") && strings.Contains(text, "+") {
		u.strike([]byte(mask.Unescape(strings.ReplaceAll(text, "+", " "))))
	}
	for layer, before := 0, ""; layer < maxEscapes && len(*u) > 0 && text != before; layer++ {
		before, text = text, mask.Unescape(text)
		u.strike([]byte(text))
	}
}

// mentions finds every one of some texts, in any case.
func mentions(texts []string, masks Masks) condition {
	var lowered unseen
	for _, text := range texts {
		lowered = append(lowered, comparableText([]byte(text)))
	}
	return func(item *Item, content message.Content) bool {
		masked := slices.Clone(lowered)
		if masked.strike([]byte(strings.Join(descriptionOf(item, masks.off), "\x00"))); len(masked) == 0 {
			return true
		}
		// Masking costs more than reading, so only what the true content has is looked for again.
		o, plain := masks.open(content), slices.Clone(masked)
		if plain.searchContent(o); len(plain) > 0 || masks.off {
			return len(plain) == 0
		}
		masks.mask(item, o)
		masked.searchContent(o)
		return len(masked) == 0
	}
}

// descriptionOf lists a message's texts, apart from its contents. An erasure reads its errors as they came, and no
// operator's reason, since one that names a customer does not make all of a job's messages theirs.
func descriptionOf(item *Item, forErasure bool) []string {
	texts := []string{item.ID.String(), item.MessageID, item.CorrelationID, item.RoutingKey, item.Exchange}
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case !forErasure:
			texts = append(texts, e.Queue, e.Reason)
		case e.HasError():
			texts = append(texts, e.Queue, e.ErrorText(), mask.Unescape(e.ErrorText()))
		default:
			texts = append(texts, e.Queue)
		}
		if seen := item.Events[i].Copy; forErasure && seen != nil {
			texts = append(texts, seen.RoutingKey)
		}
	}
	return texts
}

func (u *unseen) searchContent(o *opened) {
	for _, part := range o.body.Parts {
		u.searchBody(part)
	}
	if len(*u) > 0 {
		encoded, _ := o.properties.Append(nil) // What was parsed can be written.
		u.searchBody(encoded)
		u.strike(wire.AppendNumbers(nil, encoded))
	}
}
