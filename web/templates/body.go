package templates

import (
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// BodyForm is a way to show a body.
type BodyForm string

// The forms.
const (
	AsJSON BodyForm = "json"
	AsText BodyForm = "text"
	AsHex  BodyForm = "hex"
)

const (
	// maxShownText and maxShownHex are in bytes of the body.
	maxShownText = 128 << 10
	maxShownHex  = 8 << 10
	// maxIndent keeps deep nesting from making the page far larger than the body.
	maxIndent = 16
)

// BodyForms lists the forms that suit a body, best first.
func BodyForms(body []byte) []BodyForm {
	switch {
	case !utf8.Valid(body) || strings.ContainsFunc(string(body), func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }):
		return []BodyForm{AsHex, AsText}
	case json.Valid(body):
		return []BodyForm{AsJSON, AsText, AsHex}
	default:
		return []BodyForm{AsText, AsHex}
	}
}

func (f BodyForm) label() string {
	return map[BodyForm]string{AsJSON: "JSON", AsText: "Text", AsHex: "Hex"}[f]
}

func (f BodyForm) limit() int { return when(f == AsHex, maxShownHex, maxShownText) }

// span is a piece of a body, with its CSS class if it has one.
type span struct{ class, text string }

func bodySpans(body []byte, form BodyForm) []span {
	start := body[:min(len(body), form.limit())]
	switch form {
	case AsJSON:
		return jsonSpans(string(start))
	case AsHex:
		return []span{{text: hex.Dump(start)}}
	default:
		return []span{{text: shown(string(start), maxShownText)}}
	}
}

// jsonSpans lays out the start of a valid JSON text. It only moves tokens, so
// big numbers, repeated keys and escapes stay exactly as they were sent.
func jsonSpans(text string) []span {
	tokens := regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|[{}\[\],:]|[^\s"{}\[\],:]+`).FindAllString(text, -1)
	var spans []span
	depth := 0
	newline := func() string { return "\n" + strings.Repeat("  ", max(min(depth, maxIndent), 0)) }
	is := func(i int, among string) bool { return i >= 0 && i < len(tokens) && strings.Contains(among, tokens[i]) }
	for i, token := range tokens {
		switch token[0] {
		case '{', '[':
			depth++
			spans = append(spans, span{text: token + when(is(i+1, "}]"), "", newline())})
		case '}', ']':
			depth--
			spans = append(spans, span{text: when(is(i-1, "{["), "", newline()) + token})
		case ',':
			spans = append(spans, span{text: token + newline()})
		case ':':
			spans = append(spans, span{text: ": "})
		case '"':
			spans = append(spans, span{when(is(i+1, ":"), "json-key", "json-text"), shown(token, len(token))})
		default:
			spans = append(spans, span{"json-value", token})
		}
	}
	return spans
}

// bodyHTML is written by hand because a template would add white space between the spans.
func bodyHTML(body []byte, form BodyForm) string {
	var out strings.Builder
	for _, s := range bodySpans(body, form) {
		if s.class == "" {
			out.WriteString(html.EscapeString(s.text))
		} else {
			out.WriteString(`<span class="` + s.class + `">` + html.EscapeString(s.text) + "</span>")
		}
	}
	return out.String()
}
