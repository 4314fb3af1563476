package mask

import (
	"cmp"
	"errors"
	"io"
	"slices"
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
	decoder := jsontext.NewDecoder(strings.NewReader(start), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	editOf := func(value jsontext.Value, with string) edit {
		end := len(text) - len(start) + int(decoder.InputOffset())
		return edit{end - len(value), end, with}
	}
	var edits []edit
	// unlabelled holds, by depth, the hiding of a "value" whose label may yet follow it.
	unlabelled := map[int]edit{}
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
				return apply(text, edits), errors.Is(err, io.EOF)
			} else if decoder.StackDepth() < pair {
				pair = 0
			}
			delete(unlabelled, decoder.StackDepth()+1)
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
			edits = append(edits, editOf(value, quotedHidden))
		} else if masked := r.text(plain, depth+1); masked != plain {
			quoted, _ := jsontext.AppendQuote(nil, masked) // Bytes that are not UTF-8 are replaced, which will do.
			edits = append(edits, editOf(value, string(quoted)))
		}
		switch {
		case isName:
			name = plain
		case within == '{' && labelsPair(name) && r.kindOf(plain) != ordinary:
			pair = decoder.StackDepth()
			edits = append(edits, unlabelled[pair])
		case within == '{' && plain != "" && strings.EqualFold(name, "value"):
			unlabelled[decoder.StackDepth()] = editOf(value, quotedHidden)
		}
	}
}

// edit replaces a part of a text. The zero edit does nothing.
type edit struct {
	from, to int
	with     string
}

// apply takes edits in any order. Of two at one place, the later wins.
func apply(text string, edits []edit) string {
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	w := rewriter{source: text}
	for _, e := range edits {
		w.replace(e.from, e.to, e.with)
	}
	return w.result()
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
