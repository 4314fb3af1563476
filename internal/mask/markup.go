package mask

import "strings"

// A part of a multipart form may have more headers after its name.
const (
	partHeader     = "\r\nContent-"
	maxPartHeaders = 500
)

// element masks the attributes and content of <password>…</password>.
func (s *scanner) element(start int) int {
	end := s.until(start, " \t\r\n/<>")
	name := s.rest(start)[:end-start]
	if name == "" || !isAlphanumeric(name[0]) || s.kindOf(name) == ordinary {
		return start
	}
	closing := s.until(end, "<>")
	if !strings.HasPrefix(s.rest(closing), ">") {
		return start
	}
	for i := s.until(end, `"'>`); i < closing; i = s.until(i, `"'>`) {
		i = s.delimited(i)
	}
	if s.rest(closing - 1)[0] == '/' {
		return closing
	}
	if length := strings.Index(s.rest(closing), "</"+name); length >= 0 {
		return s.hide(closing+1, closing+length)
	}
	return s.hide(closing+1, closing+len(s.rest(closing)))
}

// pair masks the value that follows a quoted secret's name: <field name="password">…,
// key="password" value="…", or a part of a multipart form.
func (s *scanner) pair(start int) int {
	rest := s.rest(start)
	if rest == "" || rest[0] != '"' && rest[0] != '\'' {
		return 0
	}
	length := strings.IndexByte(rest[1:min(len(rest), maxName)], rest[0])
	if length < 0 || s.kindOf(rest[1:1+length]) == ordinary {
		return 0
	}
	after := start + length + 2
	next := s.skip(after, ` ,"'`)
	switch rest = s.rest(next); {
	case strings.HasPrefix(rest, ">"):
		return s.hide(next+1, s.until(next, "<"))
	case strings.HasPrefix(rest, "\r\n\r\n"), strings.EqualFold(rest[:min(len(rest), len(partHeader))], partHeader):
		if headers := strings.Index(rest[:min(len(rest), maxPartHeaders)], "\r\n\r\n"); headers >= 0 {
			return s.hide(next+headers+4, s.until(next+headers+4, "\r\n"))
		}
	case strings.EqualFold(rest[:min(len(rest), len("value"))], "value"):
		return s.delimited(s.skip(s.skip(next+len("value"), `"'`), " :="))
	}
	return 0
}
