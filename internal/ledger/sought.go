package ledger

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Erased stands for a text that has been erased.
const Erased = "[erased]"

const (
	// minSought is the fewest characters that say anything outside the messages that they were found in.
	minSought = 4
	// distinctFrom is the length from which a value is unlikely to be part of another word by chance.
	distinctFrom = 8
)

// Sought are the values that an erasure looks for. Each is a list of words that name somebody only together.
type Sought [][]string

// Blanker takes the sought values out of texts, in any case, and as a quotation or a URL spells them.
type Blanker struct {
	values [][]soughtWord
	// terms finds, in an audit record's detail, each quoted text and each condition that has only Tracker's words or the broker's names.
	terms *regexp.Regexp
}

type soughtWord struct {
	spellings *regexp.Regexp
	length    int
}

// Blanker returns the one for these values.
func (s Sought) Blanker() Blanker {
	const quoted = `"(?:[^"\\]|\\.)*"`
	b := Blanker{terms: regexp.MustCompile(quoted + `|(?:^| )(?:state|event|vhost|queue|exchange)=(?:` + quoted + `|\S+)`)}
	for _, value := range s {
		var words []soughtWord
		for _, word := range value {
			word = strings.ToValidUTF8(word, "\uFFFD")
			quoted := strconv.Quote(word)
			spellings := []string{url.QueryEscape(word), url.PathEscape(word), quoted[1 : len(quoted)-1], norm.NFD.String(word), norm.NFC.String(word), word}
			for i := range spellings {
				spellings[i] = regexp.QuoteMeta(spellings[i])
			}
			if word != "" {
				words = append(words, soughtWord{regexp.MustCompile("(?i)" + strings.Join(slices.Compact(spellings), "|")), utf8.RuneCountInString(word)})
			}
		}
		b.values = append(b.values, words)
	}
	return b
}

// Own blanks a text that is known to be about the person: one of an erased message, or of the erasure itself.
func (b Blanker) Own(text string) string {
	var found [][]int
	for _, words := range b.values {
		for _, word := range words {
			found = append(found, word.in(text, minSought)...)
		}
	}
	return blankOut(text, found)
}

// Elsewhere blanks any other text. It takes a value only with all its words, and not one that is too short to name anybody.
func (b Blanker) Elsewhere(text string) string { return blankOut(text, b.places(text)) }

func (b Blanker) places(text string) (found [][]int) {
	for _, words := range b.values {
		var places [][]int
		length := 0
		for _, word := range words {
			here := word.in(text, distinctFrom)
			if places, length = append(places, here...), length+word.length; len(here) == 0 {
				length = 0
				break
			}
		}
		if length >= minSought {
			found = append(found, places...)
		}
	}
	return found
}

// inDetail is Elsewhere for an audit record's detail. The states and places that it selected stay, since they say what was done.
func (b Blanker) inDetail(detail string) string {
	if len(b.values) == 0 {
		return detail
	}
	kept := slices.DeleteFunc(b.terms.FindAllStringIndex(detail, -1), func(at []int) bool { return detail[at[0]] == '"' })
	return blankOut(detail, slices.DeleteFunc(b.places(detail), func(at []int) bool {
		return !IsIdentifier(detail[at[0]:at[1]]) && slices.ContainsFunc(kept, func(term []int) bool { return term[0] <= at[0] && at[1] <= term[1] })
	}))
}

// IsIdentifier reports whether a word looks like an address or a number, and so not like a word of the language.
func IsIdentifier(word string) bool { return strings.ContainsAny(word, "@0123456789") }

func (b Blanker) finds(text string) bool { return b.Elsewhere(text) != text }

// in finds the word. One that is shorter than partFrom counts only by itself, and not as the number of a job.
func (w soughtWord) in(text string, partFrom int) [][]int {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	return slices.DeleteFunc(w.spellings.FindAllStringIndex(text, -1), func(at []int) bool {
		before, _ := utf8.DecodeLastRuneInString(text[:at[0]])
		after, _ := utf8.DecodeRuneInString(text[at[1]:])
		return w.length < partFrom && (inWord(before) || inWord(after) || strings.HasSuffix(text[:at[0]], "job="))
	})
}

// blankOut puts one mark for each run of places that touch.
func blankOut(text string, places [][]int) string {
	if len(places) == 0 {
		return text
	}
	slices.SortFunc(places, func(a, b []int) int { return a[0] - b[0] })
	var blanked strings.Builder
	end := 0
	for i, at := range places {
		if i == 0 || at[0] > end {
			blanked.WriteString(text[end:at[0]] + Erased)
		}
		end = max(end, at[1])
	}
	return blanked.String() + text[end:]
}
