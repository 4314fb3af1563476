package templates

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/mask"
)

// BodyForm is a way to show a body.
type BodyForm string

// The forms.
const (
	AsJSON BodyForm = "json"
	AsXML  BodyForm = "xml"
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
	case bytes.HasPrefix(bytes.TrimLeft(body, "\uFEFF \t\r\n"), []byte("<")):
		return []BodyForm{AsXML, AsText, AsHex}
	default:
		return []BodyForm{AsText, AsHex}
	}
}

// formFor is the form that was asked for if it suits the body, and otherwise the best.
func formFor(body []byte, asked string) BodyForm {
	forms := BodyForms(body)
	return forms[max(slices.Index(forms, BodyForm(asked)), 0)]
}

func (f BodyForm) label() string {
	return map[BodyForm]string{AsJSON: "JSON", AsXML: "XML", AsText: "Text", AsHex: "Hex"}[f]
}

func (f BodyForm) limit() int { return when(f == AsHex, maxShownHex, maxShownText) }

// span is a piece of a body, with its CSS class if it has one.
type span struct{ class, text string }

func bodySpans(body []byte, form BodyForm) []span {
	start := body[:min(len(body), form.limit())]
	switch form {
	case AsJSON:
		return jsonSpans(string(start))
	case AsXML:
		return xmlSpans(string(start))
	case AsHex:
		return []span{{text: hex.Dump(start)}}
	default:
		return []span{{text: shown(string(start), maxShownText)}}
	}
}

// jsonSpans lays out the start of a valid JSON text. It only moves tokens, so
// big numbers and repeated keys stay exactly as they were sent.
func jsonSpans(text string) []span {
	tokens := regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|[{}\[\],:]|[^\s"{}\[\],:]+`).FindAllString(text, -1)
	escape := regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\.`)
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
			token = readable(token, escape)
			spans = append(spans, span{when(is(i+1, ":"), "json-key", "json-text"), shown(token, len(token))})
		default:
			spans = append(spans, span{"json-value", token})
		}
	}
	return spans
}

// readable writes the letters that a JSON string escapes, as in "\u00c5se". What cannot be seen stays escaped.
func readable(token string, escape *regexp.Regexp) string {
	return escape.ReplaceAllStringFunc(token, func(escapes string) string {
		var plain string
		if escapes[1] != 'u' || json.Unmarshal([]byte(`"`+escapes+`"`), &plain) != nil ||
			strings.ContainsFunc(plain, func(r rune) bool { return !unicode.IsPrint(r) || r == '"' || r == '\\' || r == utf8.RuneError }) {
			return escapes
		}
		return plain
	})
}

// xmlSpans puts each element on its own line. Like jsonSpans it only moves what is there, and resolves no entity.
func xmlSpans(text string) []span {
	tokens := regexp.MustCompile(`(?s)<!\[CDATA\[.*?(?:\]\]>|$)|<!--.*?(?:-->|$)|<(?:[^>"']|"[^"]*"?|'[^']*'?)*>?|[^<]+`).FindAllString(text, -1)
	var spans []span
	depth, inline := 0, true
	for _, token := range tokens {
		if token[0] != '<' || strings.HasPrefix(token, "<![CDATA[") {
			if strings.TrimSpace(token) != "" {
				spans = append(spans, span{"json-text", shown(token, len(token))})
			}
			continue
		}
		closes := strings.HasPrefix(token, "</")
		opens := !closes && !strings.HasSuffix(token, "/>") && !strings.HasPrefix(token, "<?") && !strings.HasPrefix(token, "<!")
		if closes {
			depth--
		}
		if len(spans) > 0 && (!closes || !inline) {
			spans = append(spans, span{text: "\n" + strings.Repeat("  ", max(min(depth, maxIndent), 0))})
		}
		spans = append(spans, span{"json-key", shown(token, len(token))})
		if inline = opens; opens {
			depth++
		}
	}
	return spans
}

// bodyHTML is written by hand because a template would add white space between the spans.
func bodyHTML(body []byte, form BodyForm) string {
	markMasks := strings.NewReplacer(mask.Hidden, "<mark>"+mask.Hidden+"</mark>")
	var out strings.Builder
	for _, s := range bodySpans(body, form) {
		if s.class == "" {
			out.WriteString(markMasks.Replace(html.EscapeString(s.text)))
		} else {
			out.WriteString(`<span class="` + s.class + `">` + markMasks.Replace(html.EscapeString(s.text)) + "</span>")
		}
	}
	return out.String()
}
