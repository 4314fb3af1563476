package mask

import (
	"html"
	"net/url"
	"strings"
)

// scanner masks text of no known grammar: XML, YAML, forms, logs, errors, and JSON that is cut short or quoted in them.
// Each of its steps returns the position to go on from.
type scanner struct {
	Rules
	records
	source string
	depth  int
	edits  []edit
	// tag is the "<" of the tag that is being read, or -1. Escaped text has been decoded up to decodedTo.
	tag, decodedTo int
}

func (r Rules) prose(text string, depth int) string {
	s := scanner{Rules: r, source: text, depth: depth, tag: -1}
	for i := 0; i < len(text); {
		next := i
		switch c := text[i]; {
		case isAlphanumeric(c):
			if i == 0 || !isAlphanumeric(text[i-1]) {
				next = s.hide(shape(text, i))
			}
		case c == ':' && strings.HasPrefix(text[i:], "://"):
			next = s.login(i + len("://"))
		case c == ':' || c == '=':
			next = s.assignment(i)
		case c == '<':
			next = s.element(i)
		case c == '>':
			s.endTag(i)
		case c == '&':
			next = s.entities(i)
		case c == '[' || c == '(':
			s.bracket(i, c)
			next = s.follower(s.skip(i+1, " \t\r\n"), true)
		case c == '{' || c == '}' || c == ']' || c == ')':
			s.bracket(i, c)
		case c == '-' && strings.HasPrefix(text[i:], "- "):
			if column := s.column(i); column >= 0 {
				s.dedent(i, column)
				s.push(i, record{opener: '-', column: column})
			}
		case c == '-' && strings.HasPrefix(text[i:], "--") && i+2 < len(text) && isAlphanumeric(text[i+2]):
			next = s.flag(i)
		case c == '@' && (strings.HasPrefix(text[i:], "@tcp(") || strings.HasPrefix(text[i:], "@unix(")):
			s.dataSource(i)
		case c == '-':
			next = s.hide(shape(text, i))
		}
		i = max(next, i+1)
	}
	s.hidePairs()
	return apply(text, s.edits)
}

func (s *scanner) rest(i int) string { return s.source[min(i, len(s.source)):] }

// near is as much of the rest as a name can take.
func (s *scanner) near(i int) string { return s.rest(i)[:min(len(s.rest(i)), maxName)] }

func (s *scanner) hide(from, to int) int {
	if from < to {
		s.edits = append(s.edits, edit{from, to, Hidden})
	}
	return to
}

// skip passes over the bytes in a set, and until passes over all others.
func (s *scanner) skip(i int, set string) int {
	return len(s.source) - len(strings.TrimLeft(s.rest(i), set))
}

func (s *scanner) until(i int, set string) int {
	if n := strings.IndexAny(s.rest(i), set); n >= 0 {
		return i + n
	}
	return len(s.source)
}

// column is -1 unless only indentation and the dashes of a list come before i on its line.
func (s *scanner) column(i int) int {
	from := max(i-maxName, 0)
	lead := strings.TrimRight(s.source[from:i], " \t-")
	if lead == "" && from == 0 || strings.HasSuffix(lead, "\n") {
		return i - from - len(lead)
	}
	return -1
}

// login masks the password in scheme://user:password@host.
func (s *scanner) login(i int) int {
	authority := s.source[i:s.until(i, "/ \t\r\n\"'<>")]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon >= 0 && at < 0 && authority[0] != '[' && strings.Trim(authority[colon:], ":0123456789.,;)") != "" {
		// That is no port, so it is a password with a slash or a quote that was not escaped.
		address, _, _ := strings.Cut(s.near(i), " ")
		at = strings.LastIndexByte(address, '@')
	}
	if colon >= 0 && colon < at {
		return s.hide(i+colon+1, i+at)
	}
	return i
}

// dataSource masks the password in MySQL's user:password@tcp(host).
func (s *scanner) dataSource(at int) {
	login := s.source[max(at-maxName, 0):at]
	if _, password, found := strings.Cut(login[strings.LastIndexAny(login, " \"\n")+1:], ":"); found {
		s.hide(at-len(password), at)
	}
}

// flag masks the value in a command line's --password value.
func (s *scanner) flag(dashes int) int {
	name, value, spaced := strings.Cut(s.near(dashes), " ")
	if !spaced || strings.HasPrefix(value, "-") || strings.ContainsAny(name, "=:<>\"'\n") || s.kindOf(name) == ordinary {
		return dashes
	}
	return s.literal(dashes+len(name)+1, " \t\r\n")
}

// escaped hides a stretch whole if it has a secret once it is decoded, as JSON in a form's field may.
func (s *scanner) escaped(from, to int, decoded string) int {
	if s.decodedTo = to; decoded != s.source[from:to] && s.text(decoded, s.depth+1) != decoded {
		return s.hide(from, to)
	}
	return from
}

func (s *scanner) entities(start int) int {
	if name, _, _ := strings.Cut(s.near(start), ";"); start < s.decodedTo || name != "&lt" && name != "&quot" && name != "&apos" && !strings.HasPrefix(name, "&#") {
		return start
	}
	end := s.until(start, "<")
	if s.tag >= 0 && start < s.quotedTo {
		end = s.quotedTo
	}
	return s.escaped(start, end, html.UnescapeString(s.source[start:end]))
}

func (s *scanner) percents(start int) int {
	if start < s.decodedTo {
		return start
	}
	s.decodedTo = s.until(start, "& \t\r\n\"'<")
	value := s.source[start:s.decodedTo]
	last := strings.LastIndexByte(value, '%')
	if last < 0 {
		return start
	}
	decoded, err := url.QueryUnescape(value)
	if err != nil {
		decoded, _ = url.QueryUnescape(value[:last]) // It was cut short in an escape, or is not escaped at all.
	}
	return s.escaped(start, s.decodedTo, decoded)
}

// name is what comes before a separator.
type name struct {
	text   string
	quoted bool
	// column is -1 unless the name is unquoted, and starts its line.
	column int
}

// nameBefore reads back from a separator. A name is quoted, or one word, or two as in "API key".
func (s *scanner) nameBefore(separator int) name {
	from := max(separator-maxName, 0)
	before := strings.TrimRight(s.source[from:separator], " \t")
	if bare := strings.TrimRight(before, `\"'`); bare != before {
		return name{bare[strings.LastIndexAny(bare, `"'`)+1:], true, -1}
	}
	start := len(before)
	for spaces := 0; start > 0; start-- {
		if c := before[start-1]; c == ' ' && spaces == 0 {
			spaces++
		} else if !isWordByte(c) && c < 0x80 && !strings.ContainsRune(".[]%+", rune(c)) {
			break
		}
	}
	n := name{text: strings.TrimLeft(before[start:], " -"), column: -1}
	if !strings.Contains(n.text, " ") {
		n.column = s.column(from + len(before) - len(n.text))
	}
	if decoded, err := url.QueryUnescape(n.text); err == nil {
		n.text = decoded
	}
	return n
}

func (s *scanner) valueAfter(separator int) int { return s.skip(s.skip(separator, ":=>"), " \t") }

// assignment reads name=value, name: value, "name": "value" and name => 'value'.
func (s *scanner) assignment(separator int) int {
	n := s.nameBefore(separator)
	if named := s.kindOf(n.text); named != ordinary {
		return s.assigned(separator, n, named)
	}
	start := s.valueAfter(separator)
	if n.quoted {
		start = s.skip(start, " \t\r\n")
	}
	if s.member(separator, n, start); s.source[separator] == '=' {
		start = s.percents(start)
	}
	return max(s.follower(start, false), start)
}

// assigned masks the value that follows a separator.
func (s *scanner) assigned(separator int, n name, named kind) int {
	start, startsLine := s.valueAfter(separator), n.column >= 0
	if n.quoted {
		return s.literal(s.skip(start, " \t\r\n"), ",}]\r\n")
	} else if end := s.delimited(start); end > start {
		return end
	}
	colon := s.source[separator] == ':'
	if !colon && strings.HasSuffix(s.source[:max(separator-len(n.text), 0)], ";") {
		// A connection string's values may have spaces.
		return s.hide(start, s.until(start, ";\r\n"))
	}
	end := s.until(start, "& \t\r\n")
	isOnlyLine := func() bool { return separator == len(n.text) && s.until(end, "\n") == len(s.source) }
	switch word := s.source[start:end]; {
	case colon && startsLine && (word == "" || word[0] == '|' || word[0] == '>' || n.column > 0):
		end = s.block(start, n.column)
		start = s.skip(start, " \t\r\n")
	case colon && named == token && len(word) < 16 && !strings.ContainsAny(word, "0123456789") && (!startsLine || isOnlyLine()):
		return start
	case colon && !startsLine && s.isCause(start, end):
		return start
	case named == credentials && colon, startsLine && (colon || start > separator+1):
		end = s.until(start, "\r\n")
	case strings.EqualFold(word, "basic") || strings.EqualFold(word, "bearer"):
		end = s.until(s.skip(end, " "), " \t\r\n")
	case colon || !strings.Contains(s.near(end), "="):
		// An ampersand ends a value only before the next field of a form.
		end = s.until(end, " \t\r\n")
	}
	if _, to := shape(s.source, start); to > max(start, end) {
		end = to
	}
	return s.hide(start, end)
}

// isCause finds the start of a wrapped error, as in "read secret: permission denied". Errors are masked for good, so it must stay.
func (s *scanner) isCause(start, end int) bool {
	const causes = " cannot connection context could dial error failed gateway invalid is missing must no not permission request rpc too unable unexpected "
	const longest = len("permission")
	return end-start <= longest && strings.HasPrefix(s.rest(end), " ") && strings.Contains(causes, " "+strings.ToLower(s.source[start:end])+" ")
}

// block finds the end of a YAML value: its own line, and those that are indented further or make its list.
func (s *scanner) block(start, column int) int {
	end := s.until(start, "\r\n")
	for empty := end == start; ; {
		next := s.skip(end, " \t\r\n")
		indent := next - end - 1 - strings.LastIndexByte(s.source[end:next], '\n')
		if next == len(s.source) || indent < column || indent == column && (!empty || !strings.HasPrefix(s.rest(next), "- ")) {
			return end
		}
		end = s.until(next, "\r\n")
	}
}

// literal masks a value in quotes or brackets, or else up to one of some bytes.
func (s *scanner) literal(start int, ends string) int {
	if end := s.delimited(start); end > start {
		return end
	} else if strings.HasPrefix(s.rest(start), Hidden) {
		return start + len(Hidden)
	}
	return s.hide(start, s.until(start, ends))
}

// delimited masks a value in quotes or brackets, to the end of the text if it is never closed. It returns start for any other.
func (s *scanner) delimited(start int) int {
	rest := s.rest(start)
	if open := s.skip(start, `\`); open < len(s.source) && isQuote(s.source[open]) {
		end := s.closingQuote(open+1, s.rest(open)[0], open-start)
		// YAML and SQL escape a quote by doubling it.
		for strings.HasPrefix(s.rest(end), "''") {
			end = s.closingQuote(end+2, '\'', 0)
		}
		return min(s.hide(open+1, end)+open-start+1, start+len(rest))
	} else if rest == "" || rest[0] != '{' && rest[0] != '[' || strings.HasPrefix(rest, Hidden) {
		return start
	}
	depth := 0
	for i := 0; i < len(rest); i++ {
		switch rest[i] {
		case '"':
			escapes := i - len(strings.TrimRight(rest[:i], `\`))
			i = s.closingQuote(start+i+1, '"', escapes) + escapes - start
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return s.hide(start, start+i+1)
			}
		}
	}
	return s.hide(start, start+len(rest))
}

// closingQuote finds where a string ends whose opening quote had that many backslashes, as in JSON within JSON.
func (s *scanner) closingQuote(from int, quote byte, escapes int) int {
	rest, backslashes := s.rest(from), 0
	for i := range len(rest) {
		if rest[i] == quote && backslashes%(2*escapes+2) == escapes {
			return from + i - escapes
		} else if backslashes++; rest[i] != '\\' {
			backslashes = 0
		}
	}
	return from + len(rest)
}
