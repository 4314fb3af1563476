package mask

import (
	"regexp"
	"strings"
)

// prose masks text of no known grammar: errors, logs, markup, YAML and forms. It cannot know where a value ends,
// so after a secret's name it hides all that could be one.
type prose struct {
	*Secrets
	source string
	edits  []edit
	// named is set once a secret is named without its value, which may then have come earlier, at one of values.
	named, isTable bool
	values         []int
	// No quotation is looked for before quotesFrom.
	quotesFrom int
}

var (
	// failure is a line that starts another error.
	failure = regexp.MustCompile(`^(Caused by: |[ \t]*---|Traceback |[\w.$]*(Error|Exception)(:|\r?$))`)
	// field is a line that starts another name's value.
	field = regexp.MustCompile(`^[ \t]*(- )?["']?[A-Za-z][\w.-]*["']?(:\s|:$| ?= ?[^=\s])`)
	// quoted is a quotation that surely ends at its quote, since another field or the end of its record follows.
	quoted    = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')(?:\r?\n|$|\s*/?>|[)}\]]+(?:[\s,:]|$)|[,;\s]\s*["']?[\w.:-]+["']?\s*[:=])`)
	quotation = regexp.MustCompile(`(?:^|\W)(?:"([^"]+)"|'([^']+)')`)
	// quotedWord finds one inside another quotation, whose quotes pair up wrongly.
	quotedWord = regexp.MustCompile(` (?:"([^"\s]+)"|'([^'\s]+)')`)
	// inSentence is what comes before a name that a sentence quotes.
	inSentence = regexp.MustCompile("[a-z] [\"'`]$")
	separator  = regexp.MustCompile(`^[\\"'\]*]*[ \t]*(=>|:=|->|=|:|：)[ \t]*`)
	valueLike  = regexp.MustCompile(`^(?:\w+=|[\w-]*\d[\w-]{5}|[\w-]{4,}\d)`)
	valueName  = regexp.MustCompile(`^(?i:values?|val|v|old|new|input)\b`)
)

// isFrame reports whether a line is part of a stack trace, as Java, .NET, Node, Python and Go write one. It names code, and has no values.
func isFrame(line string) bool {
	code := strings.TrimLeft(line, " \t")
	if len(code) == len(line) {
		return false
	} else if code, isCall := strings.CutPrefix(code, "at "); isCall {
		code = strings.TrimPrefix(strings.TrimPrefix(code, "async "), "new ")
		name, arguments, _ := strings.Cut(code, "(")
		name, _, _ = strings.Cut(name, "[as ")
		return !strings.ContainsAny(strings.TrimSpace(name), " =") && !strings.ContainsAny(arguments, `"'=`)
	}
	return strings.HasPrefix(code, `File "`) && strings.Contains(code, `", line `) || strings.Contains(code[:until(code, 0, " ")], ".go:")
}

func (p *prose) hide(from, to int) int {
	if from < to {
		p.edits = append(p.edits, edit{from, to, p.Secrets.hide(p.source[from:to])})
	}
	return to
}

// step reads what starts at i, and returns where to go on.
func (p *prose) step(i int) int {
	text, c := p.source, p.source[i]
	if i == 0 || text[i-1] == '\n' {
		if end := until(text, i, "\n"); isFrame(text[i:end]) && !strings.Contains(text[i:end], "@") {
			return end
		} else if !p.isTable && end < len(text) {
			p.table(text[i:end], end+1)
		}
	}
	switch c {
	case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', ':', '@', '-', '?', '&', 'B', 'b', 'e', 's', 'r', 'w', 'g', 'x', 'A', 'I', 'i':
		if from, to := shape(text, i); from < to {
			return p.hide(from, to)
		}
	}
	if p.mayStartWord(text, i) {
		if end, k := p.wordAt(text, i); k != ordinary {
			return p.name(i, end, k)
		} else if end > i {
			return end
		}
	}
	if c |= 0x20; (c == 'v' || c == 'o' || c == 'n' || c == 'i') && isBoundary(text, i) && valueName.MatchString(text[i:min(i+len("values "), len(text))]) {
		p.values = append(p.values, i)
	}
	return i
}

// finish hides what came before its name: <field value="…" name="password"/>.
func (p *prose) finish() []edit {
	cut := strings.Contains(p.source, "…") || strings.HasPrefix(p.source, "<") && !strings.HasSuffix(strings.TrimSpace(p.source), ">")
	for i, done := 0, 0; i < len(p.values) && (p.named || cut); i++ {
		if at := p.values[i]; at >= done {
			start, end := p.around(at, at)
			if gap := separator.FindString(p.near(end)); gap != "" {
				done = p.value(start, end+len(gap))
			} else if start > 0 && p.source[start-1] == '<' {
				done = p.element(start, end)
			}
		}
	}
	return p.edits
}

func (p *prose) near(i int) string { return p.source[i:min(i+maxName, len(p.source))] }

// around widens a word to its whole name.
func (p *prose) around(start, end int) (int, int) {
	inName := func(c byte) bool { return isWordByte(c) || c == '.' }
	for least := max(start-maxName, 0); start > least && inName(p.source[start-1]); {
		start--
	}
	for most := min(end+maxName, len(p.source)); end < most && inName(p.source[end]); {
		end++
	}
	return start, end
}

// table hides all the rows under a heading that has a secret's column.
func (p *prose) table(heading string, rows int) {
	first := p.source[rows:until(p.source, rows, "\n")]
	for _, comma := range []string{",", ";", "\t", "|"} {
		if count := strings.Count(heading, comma); count == 0 || strings.Count(first, comma) < count {
			continue
		}
		const mostColumns = 1000
		var secret []int
		for column, name := range strings.SplitN(heading, comma, mostColumns) {
			if name = strings.Trim(name, "\" \r"); strings.Count(name, " ") < 3 && !strings.ContainsAny(name, "{[(<:=") && p.isSecret(name) && !isFrame(first) {
				secret = append(secret, column)
			}
		}
		if secret == nil {
			continue
		}
		p.isTable = p.hide(rows, len(p.source)) > 0
		for row := range strings.Lines(p.source[rows:]) {
			cells := strings.Split(row, comma)
			for i := 0; i < len(secret) && secret[i] < len(cells); i++ {
				p.Secrets.hide(cells[secret[i]])
			}
		}
	}
}

// name hides what may be the value of the secret whose word is from one place to another.
func (p *prose) name(wordStart, wordEnd int, k kind) int {
	text := p.source
	start, end := p.around(wordStart, wordEnd)
	before := text[max(start-maxName, 0):start]
	lead := before[strings.LastIndexAny(before, " \t\n\"'(>")+1:]
	gap := separator.FindString(p.near(end))
	inPath := strings.HasPrefix(lead, "/") || strings.Contains(lead, "://")
	inTag := strings.LastIndexByte(lead, '<') >= 0 && !strings.ContainsAny(lead[strings.LastIndexByte(lead, '<'):], "=,")
	if inSentence.MatchString(before[max(len(before)-len(`a "`), 0):]) || strings.HasSuffix(before, `["`) && strings.HasPrefix(p.near(end), `"])`) {
		p.mentioned(start)
	}
	switch {
	case inTag && strings.Contains(lead, "</"):
		return end
	case inTag && !strings.HasSuffix(text[:end], "xmlns") && (gap == "" || gap == ":"):
		return p.element(start-len(lead)+strings.LastIndexByte(lead, '<')+1, until(text, end, " \t\r\n/>"))
	case inPath && gap == "=":
		p.hide(end+1, until(text, end, " \t\r\n"))
		return end // The address may run into another name.
	case inPath && (gap == "" || strings.Contains(lead, "://") || k == key && lead != "/"):
		// "/oauth/token" has no value, and "/token/9944b09199c62bcf" and "/reset-password?t=9944b0" have.
		p.named = true
		rest := p.near(end)
		if rest = rest[:until(rest, 0, " \t\r\n\"'")]; rest != "" && strings.ContainsAny(rest[:1], "/?#") && !isPlainPath(rest) {
			return p.hide(end+1, until(text, end, " \t\r\n"))
		}
		return end
	case endsIn(text[start:end], "exception", "error"):
		return p.sentence(start, skip(text, end, ":"), min(k, key), false)
	case strings.TrimRight(gap, " ") == ":" && gap != ":" && !strings.HasSuffix(before, `"`):
		return p.sentence(start, end+len(gap), max(k, key), true)
	case gap != "":
		if strings.ContainsAny(gap, `"'`) && strings.TrimRight(before, `"'`) == before {
			p.mentioned(start) // The name only ends a quotation.
		}
		return p.value(start, end+len(gap))
	}
	p.named = true
	// A name that is itself a value is a label, and its own value could be anywhere after it.
	opening, closing := strings.TrimRight(before, " \t"), skip(text, end, " \t\r")
	enclosed := opening == "" || strings.ContainsAny(opening[len(opening)-1:], "\"'>=:\n([")
	if next := p.near(closing); k == assigned && closing > end && wordEnd == end && valueLike.MatchString(next) {
		return p.value(start, closing)
	} else if section := strings.TrimPrefix(p.near(end), "]"); strings.HasSuffix(before, "[") && strings.HasPrefix(strings.TrimPrefix(section, "\r"), "\n") {
		return p.hide(end+1, p.valueEnd(end+1, -1)) // [secrets]
	} else if k == assigned && (wordEnd < end || !enclosed) {
		return end
	} else if from := skip(text, closing, "\\\"'>,;) \t\r\n"); enclosed && (closing == len(text) || strings.ContainsAny(text[closing:closing+1], "\\\"'<\n,;&")) {
		if next := skip(text, closing, `"'`); next == closing || !strings.HasPrefix(text[next:], " ") || !IsPlain(text[from:until(text, from, " \r\n")]) {
			return p.hide(from, p.valueEnd(from, -1))
		}
	} else if strings.HasPrefix(text[start:], "-") {
		return p.value(start, closing) // --password value
	}
	return p.sentence(start, end, k, false)
}

// element hides an element's attributes and content. If its end is in doubt, that is all the rest.
func (p *prose) element(start, end int) int {
	name, rest := p.source[start:end], p.source[end:]
	if strings.HasPrefix(strings.TrimLeft(rest, " "), "/>") {
		return end
	}
	content, _, _ := strings.Cut(rest, "</"+name+">")
	if strings.Contains(content, "<"+name) || strings.Count(content, "<!") > strings.Count(content, "]]>") {
		content = rest
	}
	return p.hide(min(end+1, end+len(content)), end+len(content))
}

// value hides what is assigned to the name that starts at one place.
func (p *prose) value(name, from int) int {
	if found := quoted.FindStringSubmatchIndex(p.source[from:]); found != nil {
		return p.hide(from+1, from+max(found[3], found[5])) + 1
	}
	before := p.source[max(name-maxName, 0):name]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	from = skip(p.source, from, " \t\r\n")
	return p.hide(from, p.valueEnd(from, skip(line, 0, " \t-")))
}

// valueEnd is the end of the last line that a value could reach. A line ends it by starting a stack trace, another error
// or, if all that was opened has been closed, a field that is indented no further than indent.
func (p *prose) valueEnd(from, indent int) int {
	text, brackets, quotes := p.source, 0, 0
	for start := from; ; {
		end := until(text, start, "\n")
		for _, c := range []byte(text[start:end]) {
			brackets += strings.Count("{[(", string(c)) - strings.Count("}])", string(c))
			quotes ^= strings.IndexByte(`"'`, c) + 1
		}
		if start = skip(text, end, "\n"); start == len(text) {
			return max(from, len(strings.TrimRight(text, "\r\n")))
		}
		next := text[start:until(text, start, "\n")]
		if isFrame(next) || failure.MatchString(next) && !strings.HasPrefix(next, "-----") ||
			brackets <= 0 && quotes == 0 && skip(next, 0, " \t-") <= indent && field.MatchString(next) {
			return max(from, len(strings.TrimSuffix(text[:end], "\r")))
		}
	}
}
