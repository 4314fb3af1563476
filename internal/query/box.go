package query

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/timetext"
)

// maxTimeWords is the most words in a time, as in "2 Jan 2027 at 9:30 pm UTC".
const maxTimeWords = 8

// BoxFields lists the names that may come before a colon in the search box, besides keys, header.NAME and body.PATH.
func BoxFields() []string {
	return slices.DeleteFunc(FilterNames(), func(name string) bool { return name == "q" || name == "where" || name == "behind" })
}

// IsBoxField reports whether NAME: means something in the search box with no business keys.
func IsBoxField(name string) bool { return fieldNamed(name, []string{TraceKey}) != "" }

// splitBox cuts text into words, quoted phrases and FIELD:"quoted values".
func splitBox(text string) []string {
	const quoted = `"(?:[^"\\]|\\.)*"`
	text = strings.NewReplacer("“", `"`, "”", `"`, LineBreak, " ").Replace(tidy(text))
	words := regexp.MustCompile(`(?:[\pL\pN_.-]+:)?`+quoted+`(?:\s|$)|\S+`).FindAllString(text, -1)
	for i, word := range words {
		words[i] = strings.TrimSpace(word)
	}
	return words
}

// textOf is what a word or a quoted phrase looks for.
func textOf(word string) string {
	if plain := unquoted(word); plain != word {
		return plain
	}
	return bare(word)
}

// boxWords reads the search box as text alone.
func boxWords(text string) []string {
	words := splitBox(text)
	for i, word := range words {
		words[i] = textOf(word)
	}
	return words
}

// ParseBox turns what was typed in the search box into a filter's conditions: FIELD:VALUE and KEY:VALUE terms, and
// words or quoted phrases that must all appear. Times are read on the clock that now is in.
func ParseBox(text string, now time.Time, keys []string) (url.Values, error) {
	words, conditions := splitBox(text), url.Values{}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		typed, value, _ := strings.Cut(word, ":")
		name := fieldNamed(typed, keys)
		if name == "" || typed == word {
			conditions.Add("q", textOf(word))
			continue
		}
		if value == "" && len(words) == 0 {
			return nil, refusal.BadField("q", "the field in %.60q needs a value after its colon; to look for that text, put it in quotes", word)
		} else if value == "" {
			value, words = words[0], words[1:]
		}
		plain := textOf(value)
		switch value = unquoted(value); {
		case slices.Contains(keys, name):
			conditions.Add("key", KeyValue{name, plain}.String())
		case name == "since" || name == "until":
			at, used, err := readLongestTime(value, words, now, name == "until")
			if err != nil {
				return nil, refusal.BadField("q", "%s: %s", name, err)
			}
			conditions.Add(name, at)
			words = words[used:]
		case name == "state" || name == "event":
			conditions.Add(name, strings.ToLower(value))
		case name == "type" || name == "routing_key" || strings.Contains(name, "."):
			conditions.Add("where", name+"~"+value)
		default:
			conditions.Add(name, value)
		}
	}
	return conditions, nil
}

// tidy undoes what chats and spreadsheets add to copied text: odd spaces, and characters that cannot be seen.
func tidy(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) {
			return ' '
		} else if r == '\u200b' || r == '\ufeff' || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, text)
}

func fieldNamed(typed string, keys []string) string {
	part, path, _ := strings.Cut(typed, ".")
	if part = strings.TrimSuffix(strings.ToLower(part), "s"); path != "" && (part == "header" || part == "body") {
		return part + "." + path
	}
	squash := strings.NewReplacer("_", "", "-", "")
	for _, name := range slices.Concat(keys, BoxFields()) {
		if strings.EqualFold(squash.Replace(name), squash.Replace(typed)) {
			return name
		}
	}
	return ""
}

func unquoted(word string) string {
	if len(word) < 2 || word[0] != '"' || word[len(word)-1] != '"' {
		return word
	} else if plain, err := strconv.Unquote(word); err == nil {
		return plain
	}
	return word
}

// readLongestTime takes as many of the following words as belong to the time, so that it needs no quotes.
// A time is read whole or refused: no part of one is left over as a word to search for.
func readLongestTime(start string, words []string, now time.Time, until bool) (at string, used int, err error) {
	for used = min(len(words), maxTimeWords-1); ; used-- {
		at, err = timetext.ReadClock(strings.Join(append([]string{start}, words[:used]...), " "), now, until)
		rest := words[used:]
		if len(rest) > 1 && strings.EqualFold(rest[0], "at") {
			rest = rest[1:]
		}
		if err == nil && len(rest) > 0 && timetext.IsPart(rest[0]) {
			return "", 0, fmt.Errorf("%.60q cannot be read as part of the time; give a zone as UTC or +01:00, and put text to look for in quotes", rest[0])
		} else if used == 0 || !errors.Is(err, timetext.ErrNotATime) {
			return at, used, err
		}
	}
}

// BoxText writes words and phrases so that ParseBox reads them back.
func BoxText(texts, keys []string) string {
	words := slices.Clone(texts)
	for i, text := range words {
		if typed, _, colon := strings.Cut(text, ":"); strings.ContainsAny(text, ` "`) || colon && fieldNamed(typed, keys) != "" || bare(text) != text {
			words[i] = strconv.Quote(text)
		}
	}
	return strings.Join(words, " ")
}
