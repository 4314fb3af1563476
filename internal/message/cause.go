package message

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxCauseLength bounds a cause in bytes, and maxCauseInput how much of a reason is read.
	maxCauseLength = 200
	maxCauseInput  = 2000
	// blank stands for whatever was taken out.
	blank = "…"
)

// Cause is a reason's first line with its ids, numbers, times, addresses and
// quoted values taken out, so that one fault gives one cause. Status codes and
// the names of types and fields stay, because they tell faults apart.
// Ledgers index their legs by it, so a change needs a migration.
func Cause(reason string) string {
	var buffer [2 * maxCauseLength]byte
	cause := buffer[:0]
	rest := headline(reason)
	// The word before the current one, and whether an equals sign lies between them.
	label, assigned := "", false
	for rest != "" && len(cause) <= maxCauseLength {
		r, size := utf8.DecodeRuneInString(rest)
		if value, length := quoted(rest, cause); length > 0 {
			key := isJSONKey(cause, rest[length:])
			cause = append(cause, rest[:size]...)
			if isIdentifier(value) && (key || labelsName(label) || labelsCode(label)) || labelsCode(label) && isCode(value) || isBrokerName(label, value) {
				cause = append(cause, value...)
			} else {
				cause = append(cause, blank...)
			}
			cause = append(cause, rest[size+len(value):length]...)
			label, assigned, rest = "", false, rest[length:]
			if key {
				label = value
			}
			continue
		}
		switch {
		case isWordRune(r):
			size = wordLength(rest)
			if word := rest[:size]; varies(word, label, assigned, rest[size:]) {
				cause = appendBlank(cause)
			} else {
				cause = append(cause, word...)
			}
			label, assigned = rest[:size], false
		case unicode.IsSpace(r) || !unicode.IsGraphic(r):
			if len(cause) > 0 && cause[len(cause)-1] != ' ' {
				cause = append(cause, ' ')
			}
		case r == '‹' || r == '›':
			cause = append(cause, '"') // These mark a CauseRule's wildcards.
		default:
			assigned = assigned || r == '='
			cause = utf8.AppendRune(cause, r)
		}
		rest = rest[size:]
	}
	if len(cause) > maxCauseLength {
		end := maxCauseLength - len(blank)
		for !utf8.RuneStart(cause[end]) {
			end--
		}
		cause = append(cause[:end], blank...)
	}
	return string(bytes.TrimRight(cause, " "))
}

// headline is the line that names the fault: the first, or the last of a Python traceback.
func headline(reason string) string {
	reason = strings.TrimSpace(reason)
	if strings.HasPrefix(reason, "Traceback (most recent call last)") {
		reason = reason[strings.LastIndexByte(reason, '\n')+1:]
	}
	line, _, _ := strings.Cut(reason[:min(len(reason), maxCauseInput)], "\n")
	return line
}

// appendBlank merges a run of values, such as a list or a date, into one blank, and drops a number's sign.
func appendBlank(cause []byte) []byte {
	if before := bytes.TrimRight(cause, " ,:/+-="); bytes.HasSuffix(before, []byte(blank)) {
		return before
	}
	if n := len(cause); n > 0 && cause[n-1] == '-' {
		cause = cause[:n-1]
	}
	return append(cause, blank...)
}

// quoted finds the value in a quotation at the start of text, and the quotation's length, or 0.
func quoted(text string, before []byte) (value string, length int) {
	opening, size := utf8.DecodeRuneInString(text)
	var closing string
	switch opening {
	case '"', '\'', '`':
		closing = text[:1]
	case '“':
		closing = "”"
	case '‘':
		closing = "’"
	case '«':
		closing = "»"
	default:
		return "", 0
	}
	// After a letter it is an apostrophe, unless that is the b of Python's bytes.
	if last, _ := utf8.DecodeLastRune(before); opening == '\'' && isWordRune(last) && !bytes.HasSuffix(before, []byte(" b")) {
		return "", 0
	}
	for end := size; ; end += len(closing) {
		i := strings.Index(text[end:], closing)
		if i < 0 {
			return "", 0
		}
		end += i
		next, _ := utf8.DecodeRuneInString(text[end+len(closing):])
		if text[end-1] != '\\' && (opening != '\'' || !isWordRune(next)) {
			return text[size:end], end + len(closing)
		}
	}
}

func isJSONKey(before []byte, after string) bool {
	before = bytes.TrimRight(before, " ")
	return strings.HasPrefix(after, ":") && bytes.ContainsRune(before, '{') &&
		(before[len(before)-1] == '{' || before[len(before)-1] == ',')
}
