package mask

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonReader masks one JSON value. JSON says where each value ends, so no more than that is hidden.
type jsonReader struct {
	*Secrets
	*jsontext.Decoder
	// base is where the decoder's input starts in the text.
	base, depth int
	edits       []edit
	// leaves are the strings and numbers read so far, while learning.
	leaves []string
}

// member is a value that has been read, with the range of its leaves.
type member struct {
	from, to, firstLeaf, endLeaf int
	// label means that it names a secret which its neighbours hold.
	label bool
	// unpaired means that a label within it has no value beside it, so that may be further out.
	unpaired, isArray bool
	// text is that of a string, and name its own in an object.
	name, text string
}

// json masks the value that starts at from. It returns where that ends, or where it stopped being JSON.
func (s *Secrets) json(text string, data []byte, from, depth int) (_ []edit, end int, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data[from:]), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	r := jsonReader{Secrets: s, Decoder: decoder, base: from, depth: depth}
	_, err = r.value(text, "")
	return r.edits, r.offset(), err
}

func (r *jsonReader) offset() int { return r.base + int(r.InputOffset()) }

func (r *jsonReader) hideMember(m member) {
	if m.from < m.to {
		r.edits = append(r.edits, edit{m.from, m.to, `"` + r.hide("") + `"`})
	}
	for i := m.firstLeaf; i < m.endLeaf; i++ {
		r.hide(r.leaves[i])
		r.leaves[i] = ""
	}
}

// scalar reads a name, string or number, and masks the text in it.
func (r *jsonReader) scalar(text string) (plain string, m member, err error) {
	raw, err := r.ReadValue()
	if err != nil || raw.Kind() != '"' && raw.Kind() != '0' || len(raw) == len(`""`) && raw.Kind() == '"' {
		return "", m, err
	}
	m.from, m.to = r.offset()-len(raw), r.offset()
	if plain = text[m.from:m.to]; bytes.IndexByte(raw, '\\') >= 0 {
		unquoted, _ := jsontext.AppendUnquote(nil, raw) // Bytes that are not UTF-8 are replaced, which will do.
		plain = string(unquoted)
	} else if raw.Kind() == '"' {
		plain = plain[1 : len(plain)-1]
	}
	if masked := r.text(plain, r.depth+1); masked != plain {
		quoted, _ := jsontext.AppendQuote(nil, masked) // As above.
		r.edits = append(r.edits, edit{m.from, m.to, string(quoted)})
	}
	return plain, m, nil
}

func (r *jsonReader) value(text, name string) (m member, err error) {
	opening, firstLeaf := r.PeekKind(), len(r.leaves)
	if opening == '{' || opening == '[' {
		m, err = r.container(text, name, opening)
	} else {
		var plain string
		if plain, m, err = r.scalar(text); r.learning {
			r.leaves = append(r.leaves, plain)
		}
		m.text = plain
		m.label = opening == '"' && r.labels(name, plain)
	}
	m.name, m.firstLeaf, m.endLeaf = name, firstLeaf, len(r.leaves)
	// "max_tokens": 100 is a count.
	if err == nil && r.isSecret(name) && (opening != '0' || !strings.HasSuffix(strings.ToLower(name), "tokens")) {
		r.hideMember(m)
	}
	return m, err
}

func (r *jsonReader) container(text, name string, opening jsontext.Kind) (whole member, err error) {
	if _, err = r.ReadToken(); err != nil {
		return whole, err
	}
	whole.from = r.offset() - 1
	neighbours, labelAt, count := make([]member, 0, 8), -1, 0
	for ; r.PeekKind() != '}' && r.PeekKind() != ']'; count++ {
		var inner string
		if opening == '{' {
			if inner, _, err = r.scalar(text); err != nil {
				return whole, err
			}
		}
		m, err := r.value(text, inner)
		switch {
		case err != nil:
			return whole, err
		case m.label && (labelAt < 0 || isLabel(inner)):
			labelAt = count
		default:
			neighbours = append(neighbours, m)
		}
	}
	isList := func(m member) bool { return m.isArray && isValueList(m.name) }
	hasValue, hasList := slices.ContainsFunc(neighbours, func(m member) bool { return isValue(m.name) }), slices.ContainsFunc(neighbours, isList)
	unpaired := slices.ContainsFunc(neighbours, func(m member) bool { return m.unpaired && !isValue(m.name) && !isList(m) })
	named := hasValue && (unpaired || slices.ContainsFunc(neighbours, func(m member) bool { return !isValue(m.name) && r.namesValue(m.text) }))
	listed := hasList && (unpaired || slices.ContainsFunc(neighbours, func(m member) bool { return r.isStatement(m.text) }))
	whole.isArray, whole.unpaired = opening == '[', (unpaired || labelAt >= 0) && !hasValue && !hasList
	for _, m := range neighbours {
		if labelAt >= 0 && !describesPair(m.name) || named && isValue(m.name) || listed && isList(m) {
			r.hideMember(m)
		}
	}
	_, err = r.ReadToken()
	// A list of names that is no pair is a path or a table's heading, and the value is beside it.
	whole.to, whole.label = r.offset(), opening == '[' && labelAt >= 0 && (labelAt > 0 || count != 2) && (name == "" || isLabel(name))
	return whole, err
}
