package mask

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// A value shorter than shortestValue is not looked for elsewhere, and one shorter than distinctive only as a whole word.
	shortestValue, distinctive = 3, 6
	// usualPassword is the length from which any word in a hidden text may be the secret.
	usualPassword = 8
	// longStart is how much of a value's start is hidden even without the rest.
	longStart = 32
)

var tag = regexp.MustCompile(`<!\[CDATA\[|</?[a-zA-Z][^<>]*>`)

// hide returns Hidden, and remembers what it stands for. That may be more than the secret, as in
// "Token 9944b0, id=7", so it also remembers the parts that are likely to be the secret itself.
func (s *Secrets) hide(value string) string {
	if s.found = true; !s.learning || value == "" {
		return Hidden
	}
	remember := func(value string) {
		if value = strings.TrimSpace(value); len(value) >= shortestValue && !IsPlain(value) {
			plain, _ := unescape(value)
			s.values = append(s.values, lower(value), lower(plain), lower(strings.ReplaceAll(value, " ", "+")))
		}
	}
	value = strings.ReplaceAll(value, Hidden, "\n")
	remember(value)
	if len(value) >= distinctive && len(value) <= maxName && !IsPlain(value) {
		s.values = append(s.values, lower(base64.RawStdEncoding.EncodeToString([]byte(value))))
	}
	if word := value[:until(value, 0, " \t\r\n")]; !strings.EqualFold(word, "token") {
		remember(word)
	}
	first := true
	for part := range strings.FieldsFuncSeq(tag.ReplaceAllString(value, "\n"), func(r rune) bool { return r < ' ' || strings.ContainsRune(",;&\"'`<>(){}[]", r) }) {
		if first {
			remember(part)
		}
		for word := range strings.FieldsFuncSeq(part, func(r rune) bool { return r == ' ' || r == '=' || r == ':' }) {
			likely := strings.ContainsFunc(word, unicode.IsLetter) && (len(word) >= usualPassword || len(word) >= distinctive && strings.ContainsFunc(word, unicode.IsDigit))
			start, end, _ := s.firstWord(word)
			if isName := start == 0 && end == len(word); !isName && !IsPlain(word) && (first || likely) {
				first = false
				remember(strings.TrimRight(word, "."))
			}
		}
		if _, password, isLogin := strings.Cut(fromBase64(strings.TrimPrefix(part, "Basic ")), ":"); isLogin {
			remember(password)
		}
	}
	return Hidden
}

// lower keeps every byte in its place.
func lower(text string) string {
	lowered := []byte(text)
	for i, c := range lowered {
		if isLetter(c) {
			lowered[i] = c | 0x20
		}
	}
	return string(lowered)
}

// repeats finds the message's secrets in a text, in either case.
func (s *Secrets) repeats(text string) (edits []edit) {
	if s.learning || len(s.values) == 0 {
		return nil
	}
	text = lower(text)
	for i := 0; i+shortestValue <= len(text); i++ {
		if end := s.repeatAt(text, i); end > i {
			edits, i = append(edits, edit{i, end, Hidden}), max(i, end-longStart)
		}
	}
	return edits
}

// repeatAt returns the end of the longest value that starts at i, whole or cut short.
func (s *Secrets) repeatAt(text string, i int) int {
	for rest := text[i:]; len(rest) >= shortestValue; {
		at, whole := slices.BinarySearch(s.values, rest)
		length := 0
		for _, value := range s.values[max(at-1, 0):min(at+1, len(s.values))] {
			n := 0
			for n < min(len(value), len(rest)) && value[n] == rest[n] {
				n++
			}
			length = max(length, n)
		}
		after := text[i+length:]
		alone := (i == 0 || !isAlphanumeric(text[i-1])) && (after == "" || !isAlphanumeric(after[0]))
		cut := strings.HasPrefix(after, "...") || strings.HasPrefix(after, "…")
		if whole && alone || length >= distinctive && (whole || cut) || length >= longStart {
			return i + length
		}
		rest = rest[:min(length, len(rest)-1)]
	}
	return i
}
