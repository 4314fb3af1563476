package mask

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const quotedHidden = `"` + Hidden + `"`

// container is a JSON object or array that is being read.
type container struct {
	from int
	// isValue marks one that is itself the value of what may be a pair.
	isValue bool
	// secret is set once a label has named one, and values then hides what it labels.
	secret bool
	values []edit
}

// json masks a JSON object or array, or several in a row. For anything else it reports false, and masks as far as it could read.
func (r Rules) json(text string, depth int) (string, bool) {
	start := strings.TrimLeft(text, "\uFEFF \t\r\n")
	if start == "" || start[0] != '{' && start[0] != '[' && start[0] != '"' {
		return text, false
	}
	decoder := jsontext.NewDecoder(strings.NewReader(start), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	offset := func() int { return len(text) - len(start) + int(decoder.InputOffset()) }
	var edits []edit
	var name string
	open := make([]container, 1, 8)
	for {
		within, position := decoder.StackIndex(decoder.StackDepth())
		next, isName, isMember := decoder.PeekKind(), within == '{' && position%2 == 0, within == '{' && position%2 == 1
		top := &open[len(open)-1]
		var named kind
		if isMember {
			named = r.kindOf(name)
		} else if within == '[' && position == 1 && top.secret {
			named = secret
		}
		if next != '"' && next != '0' && (named == ordinary || next != '{' && next != '[') {
			if _, err := decoder.ReadToken(); err != nil {
				return apply(text, edits), errors.Is(err, io.EOF)
			} else if next == '{' || next == '[' {
				open = append(open, container{from: offset() - 1, isValue: isMember && isValue(name)})
			} else if next == '}' || next == ']' {
				if open = open[:len(open)-1]; top.secret {
					edits = append(edits, top.values...)
				}
				if parent := &open[len(open)-1]; top.isValue {
					parent.values = append(parent.values, edit{top.from, offset(), quotedHidden})
				}
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err != nil {
			if next == '"' && errors.Is(err, io.ErrUnexpectedEOF) {
				edits = append(edits, r.cutString(text, offset(), depth))
			}
			return apply(text, edits), false
		}
		plain, hidden := unquote(value), edit{offset() - len(value), offset(), quotedHidden}
		// "max_tokens": 100 is a count.
		isCount := named == token && next == '0' && strings.HasSuffix(strings.ToLower(name), "s")
		if named != ordinary && plain != "" && !isCount {
			edits = append(edits, hidden)
		} else if masked := r.text(plain, depth+1); masked != plain {
			edits = append(edits, edit{hidden.from, hidden.to, quote(masked)})
		}
		switch {
		case isName:
			name = plain
		case isMember && plain != "" && isValue(name):
			top.values = append(top.values, hidden)
		case next == '"' && isMember && isLabel(name):
			top.secret = top.secret || r.labelled(name, plain) != ordinary
		case next == '"' && within == '[' && position == 0:
			top.secret = r.kindOf(plain) != ordinary
		}
	}
}

// cutString masks the string that a text ends in, whose escapes may be hiding a secret's name.
func (r Rules) cutString(text string, after, depth int) edit {
	from := after + strings.IndexByte(text[after:], '"')
	plain := unquote(jsontext.Value(text[from:]))
	if masked := r.text(plain, depth+1); masked != plain {
		return edit{from, len(text), strings.TrimSuffix(quote(masked), `"`)}
	}
	return edit{}
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // Bytes that are not UTF-8 are replaced, which will do.
	return string(quoted)
}

func unquote(value jsontext.Value) string {
	if value.Kind() != '"' {
		return string(value)
	}
	var buffer [64]byte
	plain, _ := jsontext.AppendUnquote(buffer[:0], value) // After an error, the text decoded so far is enough.
	return string(plain)
}
