package query

import (
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/refusal"
)

const (
	// maxPastedIDs keeps the address, and so a link to the result, within what browsers carry.
	maxPastedIDs = 1000
	// maxPastedWords leaves room for other columns.
	maxPastedWords = 5 * maxPastedIDs
	// LineBreak stands for the end of a line in the search box, which holds only one.
	LineBreak = "↵"
)

// PastedIDs says which of many ids the ledger has. Every word was looked up, so one that is not Found is no message's id.
type PastedIDs struct {
	Found   []FoundID
	Missing []string
	// Outside are ids whose messages do not meet Conditions.
	Outside    []string
	Conditions url.Values
	// Others are the words that were taken for a title, a heading or another column.
	Others []string
	// Unindexed, if set, means that older messages may have a missing id as that key.
	Unindexed *Unindexed
}

// pastedWord is a word or a cell of pasted text.
type pastedWord struct {
	text, shape string
	// alone means that it has a line to itself, among other lines.
	alone bool
	found FoundID
}

// splitPasted cuts text as it comes from a column, a table, a JSON array or an SQL list into lines of cells.
func splitPasted(text string) (lines [][]string) {
	text = regexp.MustCompile("\x1b\\[[\\d;]*m").ReplaceAllString(text, "") // A terminal's colours.
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\r\n"+LineBreak, r) }) {
		var cells []string
		for cell := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune("\t,;|", r) }) {
			if cell = unwrapped(tidy(cell)); cell != "" {
				cells = append(cells, cell)
			}
		}
		if len(cells) > 0 {
			lines = append(lines, cells)
		}
	}
	return lines
}

// unwrapped drops what lists put around an id. It is empty for a rule or a bullet.
func unwrapped(word string) string {
	if !strings.ContainsFunc(word, isLetterOrDigit) {
		return ""
	}
	return strings.Trim(strings.TrimPrefix(word, `="`), " \"'`“”‘’[]()")
}

// shapes returns a function that gives ids of one kind the same shape: order-9 and ORDER-48213 both have a-9.
func shapes() func(string) string {
	run := regexp.MustCompile(`[\pL\pN]+`)
	uuid := regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	count := regexp.MustCompile(`^\d{1,3}$`)
	return func(word string) string {
		if uuid.MatchString(word) {
			return "uuid"
		} else if count.MatchString(word) {
			return "count"
		}
		return run.ReplaceAllStringFunc(word, func(run string) string {
			if hasDigit(run) {
				return "9"
			}
			return "a"
		})
	}
}

func hasDigit(word string) bool { return strings.ContainsAny(word, "0123456789") }

// pasted is text that may be a list of ids, with every word looked up.
type pasted struct {
	words []pastedWord
	lines int
	// idShapes are those of the words that were found or, with none, the commonest that has a digit.
	idShapes map[string]bool
	// found counts different words, and alike those among them that have one of idShapes.
	found, alike int
}

func (r *Reader) lookUpPasted(ctx context.Context, text string) (pasted, error) {
	p, err := r.lookUpWords(ctx, text)
	if plain := plainNumbers(text); err == nil && plain != text {
		if other, err := r.lookUpWords(ctx, plain); err != nil || other.found > p.found {
			return other, err
		}
	}
	return p, err
}

func (r *Reader) lookUpWords(ctx context.Context, text string) (p pasted, err error) {
	lines, shapeOf := splitPasted(text), shapes()
	if n := len(strings.Fields(strings.Join(slices.Concat(lines...), " "))); n > maxPastedWords {
		return p, refusal.BadField("q", "there are %d words, and a search takes %d ids at a time; paste only their column", n, maxPastedIDs)
	}
	var ids []string
	for _, cell := range slices.Concat(lines...) {
		ids = append(ids, cell, bare(cell))
		for word := range strings.FieldsSeq(cell) {
			ids = append(ids, unwrapped(word), bare(unwrapped(word)))
		}
	}
	known, err := r.lookUp(ctx, ids)
	if err != nil {
		return p, err
	}
	// A word is tried as it is, and then without the punctuation around it.
	lookUp := func(word string) FoundID {
		if len(known[word].Items) == 0 {
			word = bare(word)
		}
		found := known[word]
		found.ID = word
		return found
	}
	p.lines, p.idShapes = len(lines), map[string]bool{}
	for _, cells := range lines {
		start := len(p.words)
		for _, cell := range cells {
			words := []string{cell}
			if strings.Contains(cell, " ") && len(lookUp(cell).Items) == 0 {
				words = strings.Fields(cell)
			}
			for _, word := range words {
				if word = unwrapped(word); word != "" {
					found := lookUp(word)
					p.words = append(p.words, pastedWord{text: found.ID, shape: shapeOf(found.ID), found: found})
				}
			}
		}
		if len(p.words) == start+1 {
			p.words[start].alone = len(lines) > 1
		}
	}
	p.weigh()
	return p, nil
}

func (p *pasted) weigh() {
	seen, counts, commonest := map[string]bool{}, map[string]int{}, ""
	for _, word := range p.words {
		if seen[word.text] {
			continue
		}
		seen[word.text] = true
		counts[word.shape]++
		if len(word.found.Items) > 0 {
			p.found, p.idShapes[word.shape] = p.found+1, true
		}
	}
	for _, word := range p.words {
		if hasDigit(word.text) && (counts[word.shape] > counts[commonest] && word.shape != "count" || commonest == "" || commonest == "count") {
			commonest = word.shape
		}
	}
	if p.found == 0 && commonest != "" {
		p.idShapes[commonest] = true
	}
	for shape := range p.idShapes {
		p.alike += counts[shape]
	}
}

// isList reports whether the words are more likely ids than text that one message has.
func (p *pasted) isList() bool {
	numbers := p.idShapes["9"] || p.idShapes["count"]
	switch {
	case p.found > 1:
		return true
	case p.lines > 1:
		return p.found > 0 || p.alike > 0 && 2*p.alike >= p.lines && (p.alike > 1 || p.words[len(p.words)-1].alone)
	case p.idShapes["count"]:
		return p.alike > maxConditions
	case numbers:
		// Groups of a few digits are parts of a phone number, a card number or an amount.
		long := !slices.ContainsFunc(p.words, func(w pastedWord) bool { return w.shape == "9" && len(w.text) < 5 })
		return long && p.alike+p.found > 2 || p.alike > 4
	}
	return p.alike > 2 || p.alike == 2 && (p.found > 0 || len(p.words) == 2)
}

// sort tells the missing ids from the words around them, unless every word is to count.
func (p *pasted) sort(everyWord bool) (view PastedIDs) {
	isAlike := func(w pastedWord) bool { return p.idShapes[w.shape] }
	first := max(slices.IndexFunc(p.words, isAlike), 0)
	// What comes before the first id is a title or a heading, unless all of it could be ids.
	if !slices.ContainsFunc(p.words[:first], func(w pastedWord) bool { return !hasDigit(w.text) }) {
		first = 0
	}
	// In a table, another column comes after each id.
	table, ids := true, 0
	for i := first; i < len(p.words); i++ {
		if isAlike(p.words[i]) {
			table, ids = table && (i == first || !isAlike(p.words[i-1])), ids+1
		}
	}
	table = table && ids > 1 && 2*ids <= len(p.words)
	seen, others := map[string]bool{}, map[string]int{}
	for i, w := range p.words {
		switch {
		case seen[w.text]:
			continue
		case len(w.found.Items) > 0:
			view.Found = append(view.Found, w.found)
		case everyWord || len(p.idShapes) == 0 || i >= first && (isAlike(w) || w.alone || hasDigit(w.text) && !table && p.lines == 1):
			view.Missing = append(view.Missing, w.text)
		default:
			if others[w.text] == 0 {
				others[w.text] = i + 1
			}
			continue
		}
		seen[w.text] = true
		delete(others, w.text)
	}
	view.Others = slices.SortedFunc(maps.Keys(others), func(a, b string) int { return others[a] - others[b] })
	return view
}

// viewOf is the answer for a list whose messages must also meet some conditions.
func (r *Reader) viewOf(ctx context.Context, p *pasted, everyWord bool, conditions url.Values) (*PastedIDs, error) {
	view := p.sort(everyWord)
	if n := len(view.Found) + len(view.Missing); n > maxPastedIDs {
		return nil, refusal.BadField("q", "there are %d ids, and a search takes %d at a time", n, maxPastedIDs)
	}
	if i := slices.IndexFunc(view.Missing, regexp.MustCompile("^"+exponent+"$").MatchString); i >= 0 && !everyWord {
		return nil, refusal.BadField("q", "%s is a number that a spreadsheet has rounded; format its column as text, and copy it again", view.Missing[i])
	}
	all, err := r.narrowed(ctx, conditions, view.Found...)
	if err != nil {
		return nil, err
	}
	view.Conditions, view.Found = conditions, nil
	for _, found := range all {
		if len(found.Items) > 0 {
			view.Found = append(view.Found, found)
		} else {
			view.Outside = append(view.Outside, found.ID)
		}
	}
	for _, k := range r.parts.masks().allKeys() {
		if len(view.Missing) > 0 && view.Unindexed == nil && (k.name != TraceKey || traceID(view.Missing[0]) != "") {
			start, err := r.parts.Ledger.IndexStart(ctx, k.rule.Name)
			if err != nil {
				return nil, err
			} else if start.Seq != 0 {
				view.Unindexed = &Unindexed{k.name, start.At, start.Seq}
			}
		}
	}
	return &view, nil
}
