package mask

import "strings"

func (s *scanner) tagName(open int) string {
	if name := s.source[open+1 : s.until(open+1, " \t\r\n/<>")]; name != "" && isAlphanumeric(name[0]) {
		return name
	}
	return ""
}

// element reads a "<". It masks the attributes and content of <password>…</password>, and notes the parts of a pair.
func (s *scanner) element(open int) int {
	if strings.HasPrefix(s.rest(open), "</") {
		s.pop(open, '<')
		return open
	}
	name := s.tagName(open)
	if name == "" {
		return open
	}
	end := open + 1 + len(name)
	closing := s.until(end, "<>")
	closed := strings.HasPrefix(s.rest(closing), ">")
	if closed && s.kindOf(name) != ordinary {
		for i := s.until(end, `"'>`); i < closing; {
			if i = s.delimited(i); i > closing {
				closing = s.until(i, ">")
			}
			i = s.until(i, `"'>`)
		}
		return s.skip(s.content(open), "<")
	}
	switch entry := name == "key" || name == "string"; {
	case isValue(name):
		s.value(member{open, name != "v"})
	case closed && (entry || isLabel(name)):
		text := s.skip(closing+1, " \t\r\n")
		if strings.HasPrefix(s.rest(text), cdata) {
			text += len(cdata)
		}
		named := s.labelled(name, s.word(text))
		s.label(named)
		if entry && named != ordinary {
			// A property list and a map have no record for each pair: the value is the next element.
			if next := s.until(s.until(text, "<")+1, "<"); next < len(s.source) {
				s.paired = append(s.paired, member{at: next})
			}
		}
	}
	s.tag = open
	s.push(open, record{opener: '<'})
	return open
}

const cdata = "<![CDATA["

// endTag reads a ">", which an attribute's value may hold.
func (s *scanner) endTag(at int) {
	if s.tag < 0 || at < s.quotedTo && s.tag < s.quotedFrom {
		return
	}
	if s.tag = -1; s.source[at-1] == '/' {
		s.pop(at, '<')
	}
}

// content masks what an element holds, to the end of the text if it is never closed.
func (s *scanner) content(open int) int {
	name := s.tagName(open)
	if name == "" {
		return open + 1
	}
	start := s.until(open, `"'>`)
	for start < len(s.source) && s.source[start] != '>' {
		start = s.until(s.until(start+1, s.source[start:start+1])+1, `"'>`)
	}
	if start == len(s.source) {
		return s.hide(s.until(open, ">")+1, start)
	} else if s.source[start-1] == '/' {
		return start
	}
	depth := 1
	for i := s.until(start, "<"); i < len(s.source); i = s.until(i+1, "<") {
		switch rest := s.rest(i); {
		case strings.HasPrefix(rest, cdata):
			text, _, _ := strings.Cut(rest, "]]>")
			i += len(text) - 1
		case strings.HasPrefix(rest, "</") && s.tagName(i+1) == name:
			if depth--; depth == 0 {
				return s.hide(start+1, i)
			}
		case s.tagName(i) == name && s.source[s.until(i+1, "<>")-1] != '/':
			depth++
		}
	}
	return s.hide(start+1, len(s.source))
}
