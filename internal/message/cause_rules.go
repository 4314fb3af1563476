package message

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The wildcards of a CauseRule. Cause never gives them.
const (
	// someWords stands for plain words up to wildWidth, such as a name.
	someWords = "‹…›"
	anyText   = "‹any text›"

	// Widths measure text across scripts: someWords stands for four words, four Chinese characters or twelve Thai letters.
	wildWidth, wordWidth, characterWidth, hiraganaWidth, letterWidth, katakanaWidth = 24, 6, 5, 4, 2, 1
	// gatheredWidth is that of someWords itself, so that a wider rule can take one more word of a name, and no phrase.
	gatheredWidth = 15
	// A name may be twice as long if no more than maxParticles of its words lack a capital, as in "Mary Ann van der Berg".
	maxParticles = 2
)

// CauseRule gathers the causes that fit its Text into one group, which has that text as its cause.
type CauseRule struct {
	Text string
	// Except lists causes that fit, and stay apart.
	Except []string `json:",omitempty"`
}

// CauseRules are applied in turn, each to the result of those before. Rules are only ever added at the end,
// so what a group selects never changes, though a later rule may gather that group into a larger one.
type CauseRules []CauseRule

// Gather returns the cause of the group that a cause is listed under.
func (rules CauseRules) Gather(cause string) string {
	rules = rules.after(cause)
	for i := range rules {
		if rules[i].takes(cause) {
			cause = rules[i].Text
		}
	}
	return cause
}

// Selects reports whether a cause is, or has been gathered into, a group.
func (rules CauseRules) Selects(group, cause string) bool {
	rules = rules.after(cause)
	for i := 0; i < len(rules) && cause != group; i++ {
		if rules[i].takes(cause) {
			cause = rules[i].Text
		}
	}
	return cause == group
}

// after returns the rules that a cause has still to meet.
func (rules CauseRules) after(cause string) CauseRules {
	if !IsGathered(cause) {
		return rules
	}
	return rules[1+slices.IndexFunc(rules, func(r CauseRule) bool { return r.Text == cause }):]
}

// IsGathered reports whether a cause is a rule's text.
func IsGathered(cause string) bool { return strings.Contains(cause, "‹") }

// Glob is a pattern, with * for any text, that fits at least the causes that the rule gathers.
func (r CauseRule) Glob() string {
	return strings.NewReplacer(someWords, "*", anyText, "*", " ", "*", "[", "*", "?", "*").Replace(r.Text)
}

func (r CauseRule) takes(cause string) bool {
	// Most causes fail on the text before the first wildcard, or after the last.
	first, last := strings.Index(r.Text, "‹"), strings.LastIndex(r.Text, "›")
	if first < 0 || last < first || !strings.HasPrefix(cause, strings.TrimRight(r.Text[:first], " ")) ||
		!strings.HasSuffix(cause, strings.TrimLeft(r.Text[last+len("›"):], " ")) {
		return false
	}
	return fitsRule(tokensOf(r.Text), tokensOf(cause)) && !slices.Contains(r.Except, cause)
}

// token is a word, a wildcard or a mark in a cause.
type token struct {
	text string
	// spaced means that a space comes before it.
	spaced bool
	// plain marks what someWords can stand for: not a mark, a code, or a name that Cause kept to tell faults apart.
	plain bool
	width int
}

func tokensOf(cause string) stretch {
	tokens := make([]token, 0, 16)
	for cause != "" {
		t := token{spaced: cause[0] == ' ', width: wordWidth}
		if cause = strings.TrimLeft(cause, " "); cause == "" {
			break
		}
		r, size := utf8.DecodeRuneInString(cause)
		switch {
		case strings.HasPrefix(cause, someWords):
			size, t.plain, t.width = len(someWords), true, gatheredWidth
		case strings.HasPrefix(cause, anyText):
			size = len(anyText)
		case strings.HasPrefix(cause, blank):
			t.plain = true
		case unspacedWidth(r) > 0:
			size = len(cause) - len(strings.TrimLeftFunc(cause[size:], unicode.IsMark))
			t.plain, t.width = !isPossessive(r, cause[size:]), unspacedWidth(r)
		case isWordRune(r):
			size = nameLength(cause)
			quoted := !t.spaced && len(tokens) > 0 && strings.ContainsAny(tokens[len(tokens)-1].text, "'\"`“‘«=")
			t.plain = !quoted && !strings.ContainsFunc(cause[:size], unicode.IsDigit) && !isTechnicalName(cause[:size])
		}
		t.text, cause = cause[:size], cause[size:]
		tokens = append(tokens, t)
	}
	return tokens
}

// unspacedWidth is the width of a character that is a token by itself, because no space shows where its word ends. Any other has 0.
func unspacedWidth(r rune) int {
	switch {
	case r < utf8.RuneSelf:
		return 0
	case unicode.In(r, unicode.Han, unicode.Hangul):
		return characterWidth
	case unicode.Is(unicode.Hiragana, r):
		return hiraganaWidth
	case unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
		return letterWidth
	case unicode.Is(unicode.Katakana, r) || strings.ContainsRune("ーｰ・･·", r): // The dots part a foreign name's words.
		return katakanaWidth
	}
	return 0
}

// isPossessive recognises the "'s" of Chinese, Japanese and Korean. It ends a name: a user's order is not a user.
func isPossessive(r rune, after string) bool {
	next, _ := utf8.DecodeRuneInString(after)
	return r == '的' || r == 'の' && !unicode.Is(unicode.Hiragana, next) || r == '의' && next == ' '
}

// nameLength measures a word, with O'Neil, Jean-Luc, maria.lopez and the initial "J." each as one.
func nameLength(text string) int {
	inWord := func(r rune) bool { return isWordRune(r) && unspacedWidth(r) == 0 || unicode.IsMark(r) }
	for i, r := range text {
		if inWord(r) {
			continue
		}
		next, _ := utf8.DecodeRuneInString(text[i+max(utf8.RuneLen(r), 1):])
		if r == '.' && next == ' ' && utf8.RuneCountInString(text[:i]) == 1 {
			return i + 1
		} else if !strings.ContainsRune("'’-.", r) || !inWord(next) {
			return i
		}
	}
	return len(text)
}

// fitsRule tracks every place in the cause that the rule so far can reach, so it never backtracks.
func fitsRule(rule, cause []token) bool {
	reached, next := make([]bool, len(cause)+1), make([]bool, len(cause)+1)
	reached[0] = true
	for _, t := range rule {
		clear(next)
		for i := range cause {
			for end, lower, width := i, 0, 0; reached[i] && end < len(cause); end++ {
				if width += cause[end].width; !isCapitalised(cause[end]) {
					lower++
				}
				short := width <= wildWidth || width <= 2*wildWidth && lower <= maxParticles
				fits := t.text == anyText || t.text == someWords && short && cause[end].plain || end == i && t.text == cause[i].text
				if !fits {
					break
				}
				next[end+1] = true
			}
		}
		reached, next = next, reached
	}
	return reached[len(cause)]
}
