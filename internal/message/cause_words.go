package message

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }

// wordLength measures the word at the start of text. A dotted name, a UUID, a time, an address and a URL are each one word.
func wordLength(text string) int {
	numeric := true // so far it could be a time or an IPv6 address
	for i, r := range text {
		if isWordRune(r) {
			if i > 0 && isUnspaced(r) != isUnspaced(lastRune(text[:i])) {
				return i
			}
			numeric = numeric && (unicode.Is(unicode.ASCII_Hex_Digit, r) || r == 'T')
			continue
		}
		if strings.HasPrefix(text[i:], "://") {
			if end := strings.IndexAny(text, " \t\"'<>)"); end >= 0 {
				text = text[:end]
			}
			return len(strings.TrimRight(text, ":,.;"))
		}
		if r == '/' && text[:i] == "HTTP" {
			continue
		}
		joins := r == '.' || r == '-' || r == '@' || r == '+' || r == ':' && numeric
		if !joins {
			return i
		}
		if next, _ := utf8.DecodeRuneInString(text[i+1:]); !isWordRune(next) && (r != ':' || next != ':') {
			return i
		}
	}
	return len(text)
}

// isUnspaced reports whether a letter belongs to a script that puts no space between a word and a number.
func isUnspaced(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

func lastRune(text string) rune {
	r, _ := utf8.DecodeLastRuneInString(text)
	return r
}

// varies reports whether a word can differ between two messages with the same fault.
func varies(word, label string, assigned bool, after string) bool {
	if strings.Contains(word, "@") || strings.Contains(word, "://") {
		return true
	}
	if !strings.ContainsFunc(word, unicode.IsDigit) {
		return isCalendarWord(word) || assigned && !labelsCode(label) && !labelsName(label)
	}
	return !isTechnicalName(word) && !isStatusLine(word, after) && (!labelsCode(label) || !isCode(word))
}

// isCode accepts 404, 23505 and 40P01.
func isCode(word string) bool { return len(word) <= 5 && !strings.ContainsFunc(word, isNotWordRune) }

func isNotWordRune(r rune) bool { return !isWordRune(r) }

func isIdentifier(value string) bool {
	return len(value) <= 64 && !strings.ContainsFunc(value, func(r rune) bool {
		return !unicode.IsLetter(r) && r != '_' && r != '.' && r != '-'
	})
}

func oneOf(word string, choices ...string) bool {
	for _, choice := range choices {
		if len(word) == len(choice) && strings.EqualFold(word, choice) {
			return true
		}
	}
	return false
}

// labelsCode reports whether a word introduces a status or error code.
func labelsCode(word string) bool {
	return oneOf(word, "http", "status", "code", "statuscode", "status_code", "errorcode", "error_code", "reply-code",
		"error", "errno", "sqlstate", "returned", "responded", "response", "reason") || strings.HasPrefix(word, "HTTP/")
}

// labelsName reports whether a word introduces a name from the program, not from the message.
func labelsName(word string) bool {
	return oneOf(word, "attribute", "property", "field", "column", "table", "relation", "constraint", "parameter",
		"argument", "method", "class", "type", "module", "named", "reading", "keyerror")
}

// isBrokerName accepts the name of an exchange or a queue, unless it has the many digits of one that a client made up.
func isBrokerName(label, value string) bool {
	if !oneOf(label, "exchange", "queue") || strings.HasPrefix(value, "amq.gen-") {
		return false
	}
	digits := 0
	for _, r := range value {
		if unicode.IsDigit(r) {
			digits++
		} else if !isWordRune(r) && !strings.ContainsRune(".-:/", r) {
			return false
		}
	}
	return digits <= 4 && utf8.ValidString(value)
}

// isStatusLine recognises the number in "503 Service Unavailable" and "404 (Not Found)".
func isStatusLine(word, after string) bool {
	if len(word) != 3 || word[0] != '4' && word[0] != '5' {
		return false
	}
	after = strings.TrimLeft(after, " (:")
	for _, phrase := range [...]string{"Bad ", "Unauthorized", "Payment Required", "Forbidden", "Not ", "Method Not", "Request ",
		"Conflict", "Gone", "Unprocessable", "Too Many", "Internal Server", "Service Unavailable", "Gateway Time",
		"Client Error", "Server Error"} {
		if strings.HasPrefix(after, phrase) {
			return true
		}
	}
	return false
}

func isTechnicalName(word string) bool {
	return strings.HasSuffix(word, "Exception") || strings.HasSuffix(word, "Error") || strings.Contains(word, ".errors.") ||
		strings.HasPrefix(word, "ORA-") || strings.HasPrefix(word, "HTTP/") ||
		oneOf(word, "int32", "int64", "float64", "utf-8", "utf8", "base64", "x509", "s3", "oauth2", "http2", "E11000")
}

func isCalendarWord(word string) bool {
	switch word {
	case "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "AM", "PM",
		"Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec":
		return true
	}
	return false
}
