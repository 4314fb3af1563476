package mask

import (
	"cmp"
	"encoding/base64"
	"errors"
	"html"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxNesting bounds text within text, such as JSON in a JSON string. What lies deeper is hidden whole.
const maxNesting = 8

// shortestBase64 is also shorter than any shape.
const shortestBase64 = 12

// edit replaces a part of a text.
type edit struct {
	from, to int
	with     string
}

// text masks a body, a header, an error, or a string within one of them: all are read alike.
func (s *Secrets) text(text string, depth int) string { return apply(text, s.edits(text, depth)) }

func (s *Secrets) edits(text string, depth int) []edit {
	if len(text) < shortestBase64 && !strings.ContainsFunc(text, func(r rune) bool { return r > 'z' || !isWordByte(byte(r)) && r != '.' }) {
		return s.repeats(text) // Most of JSON's names and values are one short word, which has no room for a name and a value.
	} else if depth > maxNesting {
		return []edit{{0, len(text), s.hide(text)}}
	} else if decoded := fromBase64(text); decoded != "" && s.inBase64(decoded, depth) {
		return []edit{{0, len(text), s.hide(text)}}
	}
	p := prose{Secrets: s, source: text}
	var data []byte
	for i, jsonFrom := 0, 0; i < len(text); {
		if c := text[i]; i >= jsonFrom && (c == '{' || c == '[' || c == '"' && i == 0 && strings.HasSuffix(strings.TrimSpace(text), `"`)) && mayBeJSON(text[i:]) && !isIndex(text, i) {
			if data == nil {
				data = []byte(text)
			}
			edits, end, err := s.json(text, data, i, depth)
			if alone := strings.Trim(text[:i], "\uFEFF \t\r\n") == "" && strings.TrimSpace(text[end:]) == ""; err == nil && alone {
				return edits
			} else if err == nil && c != '"' {
				p.edits, i = append(p.edits, edits...), end
				continue
			}
			// The label of a pair may have been cut off.
			jsonFrom, p.named = end, p.named || errors.Is(err, io.ErrUnexpectedEOF)
		}
		i = max(p.step(i), i+1)
	}
	return slices.Concat(s.escaped(text, depth), p.finish(), s.repeats(text))
}

// escaped masks a text as it reads without its escapes, and finds the same places in the text itself.
func (s *Secrets) escaped(text string, depth int) []edit {
	plain, origins := unescape(text)
	if plain == text {
		return nil
	}
	edits := s.edits(plain, depth+2)
	for i, e := range edits {
		edits[i] = edit{int(origins[e.from]), int(origins[e.to]), Hidden}
	}
	return edits
}

// mayBeJSON spares most brackets in prose the cost of a decoder.
func mayBeJSON(text string) bool {
	next := skip(text, 1, " \t\r\n")
	return text[0] == '"' || next < len(text) && (text[next] == '"' || text[0] == '[' && strings.IndexByte("{[-0123456789tfn", text[next]) >= 0)
}

// isIndex reports whether a bracket starts a name, as in User["pin"], and not an array.
func isIndex(text string, i int) bool {
	if i == 0 || !isWordByte(text[i-1]) || !strings.HasPrefix(text[i:], `["`) {
		return false
	}
	end := i + len(`["`)
	for end < len(text) && isWordByte(text[end]) {
		end++
	}
	return strings.HasPrefix(text[end:], `"]`)
}

var escape = regexp.MustCompile(`^(?:%[[:xdigit:]]{2}|&#?\w{2,8};|\\(?:u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|[nrt"'\\/]))`)

// Unescape undoes one layer of the escapes that masks see through, so that a search can read a text as they do.
func Unescape(text string) string {
	plain, _ := unescape(text)
	return plain
}

// unescape undoes one layer of the escapes of URLs, markup and string literals. It says where each byte, and the end, came from.
func unescape(text string) (_ string, origins []int32) {
	if !strings.ContainsAny(text, `%&\`) {
		return text, nil
	}
	var plain []byte
	for i := 0; i < len(text); {
		found := text[i : i+1]
		if strings.ContainsAny(found, `%&\`) {
			found = cmp.Or(escape.FindString(text[i:min(i+len("&#x10ffff;"), len(text))]), found)
		}
		meaning := found
		switch {
		case len(found) == 1:
		case found[0] == '%':
			meaning, _ = url.PathUnescape(found) // The pattern admits only what is valid.
		case found[0] == '&':
			meaning = html.UnescapeString(found)
		case found[1] == '/' || found[1] == '\'':
			meaning = found[1:]
		default:
			meaning, _ = strconv.Unquote(`"` + found + `"`) // Half of a surrogate pair gives nothing, which will do.
		}
		for range len(meaning) {
			origins = append(origins, int32(i))
		}
		plain, i = append(plain, meaning...), i+len(found)
	}
	return string(plain), append(origins, int32(len(text)))
}

func fromBase64(text string) string {
	if len(text) < shortestBase64 || len(text)%4 != 0 || strings.ContainsAny(text[:shortestBase64], " -_.:") {
		return ""
	} else if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		return string(decoded)
	}
	return ""
}

// apply takes edits in any order. Of two at one place the longer wins, and else the later. Those that overlap become one.
func apply(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		if e.from >= done {
			out.WriteString(text[done:e.from])
			out.WriteString(e.with)
		}
		done = max(done, e.to)
	}
	return out.String() + text[done:]
}

// skip passes over the bytes in a set, and until passes over all others.
func skip(text string, i int, set string) int {
	return len(text) - len(strings.TrimLeft(text[i:], set))
}

func until(text string, i int, set string) int {
	if n := strings.IndexAny(text[i:], set); n >= 0 {
		return i + n
	}
	return len(text)
}
