package message

import (
	"strings"
	"unicode"
)

const maxCauseLength = 200

// Cause is a reason with its ids, numbers and times taken out, so that one fault gives one cause.
func Cause(reason string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(reason), "\n")
	var cause strings.Builder
	for word := range strings.FieldsSeq(line) {
		if cause.Len() > maxCauseLength {
			break
		}
		if cause.Len() > 0 {
			cause.WriteByte(' ')
		}
		if strings.ContainsFunc(word, unicode.IsDigit) {
			word = "…"
		}
		cause.WriteString(word)
	}
	return cause.String()
}
