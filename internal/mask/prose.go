package mask

import (
	"net/url"
	"strings"
)

// scanner masks text of no known grammar: XML, forms, logs, errors, and JSON that is cut short or quoted in them.
// Each of its steps returns the position to go on from.
type scanner struct {
	Rules
	rewriter
}

func (r Rules) prose(text string) string {
	s := scanner{r, rewriter{source: text}}
	for i := 0; i < len(text); {
		next := i
		switch c := text[i]; {
		case c == ':' && strings.HasPrefix(text[i:], "://"):
			next = s.login(i + len("://"))
		case c == ':' || c == '=':
			next = s.assignment(i)
		case c == '<':
			next = s.element(i + 1)
		case c == '-' || isAlphanumeric(c) && (i == 0 || !isAlphanumeric(text[i-1])):
			if from, to := shape(text, i); to > from {
				next = s.hide(from, to)
			}
		}
		i = max(next, i+1)
	}
	return s.result()
}

func (s *scanner) rest(i int) string { return s.source[i:] }

func (s *scanner) hide(from, to int) int {
	s.replace(from, to, Hidden)
	return to
}

// skip passes over the bytes in a set, and until passes over all others.
func (s *scanner) skip(i int, set string) int {
	return i + len(s.rest(i)) - len(strings.TrimLeft(s.rest(i), set))
}

func (s *scanner) until(i int, set string) int {
	if n := strings.IndexAny(s.rest(i), set); n >= 0 {
		return i + n
	}
	return i + len(s.rest(i))
}

// login masks the password in scheme://user:password@host.
func (s *scanner) login(i int) int {
	authority := s.rest(i)[:s.until(i, "/ \t\r\n\"'<>")-i]
	if colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@'); colon >= 0 && colon < at {
		return s.hide(i+colon+1, i+at)
	}
	return i
}

// nameBefore reads back from a separator. A name is quoted, or one word, or two as in "API key".
func (s *scanner) nameBefore(separator int) (named kind, quoted, startsLine bool) {
	from := max(separator-maxName, 0)
	before := strings.TrimRight(s.source[from:separator], " \t")
	if bare := strings.TrimRight(before, `\"'`); bare != before {
		return s.kindOf(bare[strings.LastIndexAny(bare, `"'`)+1:]), true, false
	}
	start := len(before)
	for spaces := 0; start > 0; start-- {
		if c := before[start-1]; c == ' ' && spaces == 0 {
			spaces++
		} else if !isWordByte(c) && c < 0x80 && !strings.ContainsRune(".[]%+", rune(c)) {
			break
		}
	}
	name := strings.TrimSpace(before[start:])
	if decoded, err := url.QueryUnescape(name); err == nil {
		name = decoded
	}
	lead := strings.TrimRight(before[:start], " \t")
	return s.kindOf(name), false, !strings.Contains(name, " ") && (lead == "" && from == 0 || strings.HasSuffix(lead, "\n"))
}

// assignment masks the value in name=value, name: value, "name": "value" and name => 'value'.
func (s *scanner) assignment(separator int) int {
	named, quoted, startsLine := s.nameBefore(separator)
	start := s.skip(s.skip(separator, ":=>"), " \t")
	if named == ordinary {
		return max(s.pair(start), start)
	} else if quoted {
		start = s.skip(start, " \t\r\n")
	}
	if end := s.delimited(start); end > start {
		return end
	}
	colon := s.rest(separator)[0] == ':'
	end := s.until(start, "& \t\r\n")
	switch word := s.rest(start)[:end-start]; {
	case colon && named == token && !quoted && len(word) < 16 && !strings.ContainsAny(word, "0123456789"):
		return start
	case quoted:
		end = s.until(start, ",}]\r\n")
		if strings.HasPrefix(word, Hidden) {
			return start + len(Hidden)
		}
	case named == credentials && colon, startsLine && (colon || start > separator+1):
		end = s.until(start, "\r\n")
	case named == credentials && (strings.EqualFold(word, "basic") || strings.EqualFold(word, "bearer")):
		end = s.until(s.skip(end, " "), " \t\r\n")
	case colon || !strings.Contains(s.rest(end)[:min(len(s.rest(end)), maxName)], "="):
		// An ampersand ends a value only before the next field of a form.
		end = s.until(end, " \t\r\n")
	}
	if _, to := shape(s.source, start); to > end {
		end = to
	}
	return s.hide(start, end)
}

// delimited masks a value in quotes or brackets, to the end of the text if it is never closed. It returns start for any other.
func (s *scanner) delimited(start int) int {
	rest := s.rest(start)
	if open := s.skip(start, `\`); len(s.rest(open)) > 0 && strings.ContainsRune(`"'`, rune(s.rest(open)[0])) {
		end := s.closingQuote(open+1, s.rest(open)[0], open-start)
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
