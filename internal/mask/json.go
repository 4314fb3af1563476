package mask

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const quotedHidden = `"` + Hidden + `"`

// json masks a JSON object or array, or several in a row. It reports false for anything else.
func (r Rules) json(text string, depth int) (string, bool) {
	start := strings.TrimLeft(text, "\uFEFF \t\r\n")
	if start == "" || start[0] != '{' && start[0] != '[' && start[0] != '"' {
		return "", false
	}
	w := rewriter{source: text}
	decoder := jsontext.NewDecoder(strings.NewReader(start), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	replace := func(value jsontext.Value, with string) {
		end := len(text) - len(start) + int(decoder.InputOffset())
		w.replace(end-len(value), end, with)
	}
	// pair is the depth of the object that began like {"name":"password","value":…}.
	var name string
	var pair int
	for {
		within, position := decoder.StackIndex(decoder.StackDepth())
		next, isName := decoder.PeekKind(), within == '{' && position%2 == 0
		var named kind
		if within == '{' && !isName {
			if named = r.kindOf(name); pair == decoder.StackDepth() && strings.EqualFold(name, "value") {
				named = secret
			}
		}
		if next != '"' && next != '0' && (named == ordinary || next != '{' && next != '[') {
			if _, err := decoder.ReadToken(); err != nil {
				return w.result(), errors.Is(err, io.EOF)
			} else if decoder.StackDepth() < pair {
				pair = 0
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return "", false
		}
		plain := unquote(value)
		// "max_tokens": 100 is a count.
		isCount := named == token && next == '0' && strings.HasSuffix(strings.ToLower(name), "s")
		if named != ordinary && plain != "" && !isCount {
			replace(value, quotedHidden)
		} else if masked := r.text(plain, depth+1); masked != plain {
			quoted, _ := jsontext.AppendQuote(nil, masked) // Bytes that are not UTF-8 are replaced, which will do.
			replace(value, string(quoted))
		}
		if isName {
			name = plain
		} else if within == '{' && labelsPair(name) && r.kindOf(plain) != ordinary {
			pair = decoder.StackDepth()
		}
	}
}

func labelsPair(name string) bool {
	return strings.EqualFold(name, "name") || strings.EqualFold(name, "key") || strings.EqualFold(name, "field")
}

func unquote(value jsontext.Value) string {
	if value.Kind() != '"' {
		return string(value)
	}
	var buffer [64]byte
	plain, _ := jsontext.AppendUnquote(buffer[:0], value) // The decoder has checked all but its UTF-8.
	return string(plain)
}
