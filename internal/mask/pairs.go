package mask

import (
	"slices"
	"strings"
)

// A pair keeps a secret's name apart from it, in either order: {"value":"…","name":"password"}.
// The member that holds the name is the pair's label.

// maxRecords bounds the nesting that is followed. Deeper records share one, which can only hide more.
const maxRecords = 64

func hasEnding(name string, endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool {
		start := len(name) - len(ending)
		return start >= 0 && name[start]|0x20 == ending[0] && strings.EqualFold(name[start:], ending)
	})
}

func isLabel(name string) bool {
	return name == "k" || name == "n" || hasEnding(name, "name", "key", "field", "label", "type", "id", "header", "param", "parameter",
		"path", "property", "attribute", "column")
}

// isValue includes the two sides of a change, as an audit event has them. An "interval" is no "val".
func isValue(name string) bool {
	if hasEnding(name, "val") {
		s := spell(name)
		return s.endsInWord("val")
	}
	return name == "v" || name == "old" || name == "new" || hasEnding(name, "value", "values")
}

// labelled is the kind of value that a label's text announces. A payment of the type "credit card" has an amount for its value.
func (r Rules) labelled(label, text string) kind {
	if named := r.kindOf(text); named != card || !hasEnding(label, "type", "method") {
		return named
	}
	return ordinary
}

// record is what may hold a pair in prose: an element, a bracket or an item of a YAML list.
type record struct {
	opener byte
	// column is that of a list item's dash.
	column int
	// secret is set once a label has named one.
	secret bool
	values []member
}

// member is a value that is measured only once it must be hidden, since values nest.
type member struct {
	// at is an element's "<", or an assignment's separator.
	at int
	// structured marks XML and JSON, in which a record that never closes has been cut short.
	structured bool
}

// records follows the pairs of a text.
type records struct {
	// open starts with the text itself, and deeper counts the records past maxRecords.
	open   []record
	deeper int
	// Nothing opens or closes from quotedFrom to quotedTo, which is the inside of a value.
	quotedFrom, quotedTo int
	paired               []member
}

func (r *records) top() *record {
	if r.open == nil {
		r.open = make([]record, 1, 4)
	}
	return &r.open[len(r.open)-1]
}

func (r *records) label(named kind) {
	if named != ordinary {
		r.top().secret = true
	}
}

func (r *records) value(m member) { r.top().values = append(r.top().values, m) }

func (r *records) push(at int, opened record) {
	switch r.top(); {
	case at < r.quotedTo:
	case len(r.open) < maxRecords:
		r.open = append(r.open, opened)
	default:
		r.deeper++
	}
}

func (r *records) pop(at int, opener byte) {
	switch top := r.top(); {
	case at < r.quotedTo:
	case r.deeper > 0:
		r.deeper--
	case top.opener == opener:
		if top.secret {
			r.paired = append(r.paired, top.values...)
		}
		r.open = r.open[:len(r.open)-1]
	}
}

// bracket opens or closes a record. Within an element, brackets are only text.
func (r *records) bracket(at int, c byte) {
	if r.top().opener == '<' {
		return
	} else if i := strings.IndexByte("}])", c); i >= 0 {
		r.pop(at, "{[("[i])
	} else {
		r.push(at, record{opener: c})
	}
}

// dedent ends the list items that a line is not within.
func (r *records) dedent(at, column int) {
	for at >= r.quotedTo && r.top().opener == '-' && r.top().column >= column {
		r.pop(at, '-')
	}
}

// secrets lists the members to hide, in order. They include those whose label may have been cut off.
func (r *records) secrets() []member {
	for _, left := range r.open {
		for _, m := range left.values {
			if left.secret || left.opener != 0 && m.structured {
				r.paired = append(r.paired, m)
			}
		}
	}
	slices.SortFunc(r.paired, func(a, b member) int { return a.at - b.at })
	return r.paired
}

// hidePairs comes last, when every label has been read.
func (s *scanner) hidePairs() {
	var contentEnd, valueEnd int
	for _, m := range s.secrets() {
		if isElement := s.source[m.at] == '<'; isElement && m.at >= contentEnd {
			contentEnd = s.content(m.at)
		} else if !isElement && m.at >= valueEnd {
			valueEnd = s.assigned(m.at, s.nameBefore(m.at), secret)
		}
	}
}

// member notes an assignment whose own name is no secret's.
func (s *scanner) member(separator int, n name, start int) {
	open := s.skip(start, `\`)
	quoted := open < len(s.source) && isQuote(s.source[open])
	if n.column >= 0 {
		s.dedent(separator, n.column)
	}
	switch inTag := s.tag >= 0; {
	case isValue(n.text):
		// A lone "v" is too common to hide without its label.
		s.value(member{separator, (n.quoted || inTag) && n.text != "v"})
	case isLabel(n.text) || inTag:
		named := s.labelled(n.text, s.word(start))
		s.label(named)
		// <login type="password"> holds more than a secret.
		if named != ordinary && inTag && !hasEnding(n.text, "type") {
			s.paired = append(s.paired, member{at: s.tag})
		}
	}
	switch {
	case start < s.quotedTo:
	case quoted:
		s.quotedFrom, s.quotedTo = open, s.closingQuote(open+1, s.source[open], open-start)
	case n.column >= 0 && isValue(n.text) && s.top().opener != '{' && s.top().opener != '<':
		s.quotedFrom, s.quotedTo = start, s.until(start, "\r\n")
	}
}

// word reads what may be a name, in quotes or not.
func (s *scanner) word(start int) string {
	rest := s.near(start)
	word, ends := strings.TrimLeft(rest, `\"'`), "\\\"',;&)}<>\r\n"
	if len(word) == len(rest) {
		ends = "\\\"',;&)}<>\r\n "
	}
	if end := strings.IndexAny(word, ends); end >= 0 {
		return word[:end]
	}
	return word
}

// follower masks what comes straight after a quoted secret's name: in a tuple, a part of a multipart form, or PHP's serialisation.
func (s *scanner) follower(start int, inTuple bool) int {
	open := s.skip(start, `\`)
	if open == len(s.source) || !isQuote(s.source[open]) {
		return 0
	}
	word := s.word(start)
	after := s.skip(min(open+1+len(word), len(s.source)), `\"'`)
	rest := s.rest(after)
	const partHeader, maxPartHeaders = "\r\nContent-", 500
	isPart := strings.HasPrefix(rest, "\r\n\r\n") || strings.EqualFold(rest[:min(len(rest), len(partHeader))], partHeader)
	inTuple = inTuple && strings.HasPrefix(rest, ",")
	if !isPart && !inTuple && !strings.HasPrefix(rest, ";s:") && !strings.HasPrefix(rest, ";i:") || s.kindOf(word) == ordinary {
		return 0
	}
	switch {
	case inTuple:
		return s.literal(s.skip(after, ", \t\r\n"), ",)]")
	case isPart:
		if headers := strings.Index(rest[:min(len(rest), maxPartHeaders)], "\r\n\r\n"); headers >= 0 {
			content, _, _ := strings.Cut(rest[headers+4:], "\r\n--")
			return s.hide(after+headers+4, after+headers+4+len(content))
		}
		return 0
	case rest[1] == 'i':
		return s.literal(after+len(";i:"), ";")
	default:
		return s.literal(s.skip(after+len(";s:"), "0123456789:"), ";")
	}
}
