package mask

import (
	"encoding/base64"
	"slices"
	"strings"
)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }

func isWordByte(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' }

// shape finds a secret that needs no name, at i.
func shape(text string, i int) (from, to int) {
	rest := text[i:]
	switch {
	case strings.HasPrefix(rest, "://"):
		return login(text, i+len("://"))
	case strings.HasPrefix(rest, "@tcp("), strings.HasPrefix(rest, "@unix("): // MySQL's user:password@tcp(host)
		before := text[max(i-maxName, 0):i]
		_, password, _ := strings.Cut(before[strings.LastIndexAny(before, " \"\n")+1:], ":")
		return i - len(password), i
	case rest[0] == '?' || rest[0] == '&':
		return signature(text, i+1)
	case i > 0 && isAlphanumeric(text[i-1]) && rest[0] != '-':
		return i, i
	case strings.HasPrefix(rest, "-u "), strings.HasPrefix(rest, "--user "), strings.HasPrefix(rest, "--user="):
		return userOption(text, until(text, i, " =")+1)
	case rest[0]|0x20 == 'i':
		return identifiedBy(text, i)
	case isDigit(rest[0]):
		// Part of a fraction, or of a longer id, is no card.
		if i > 1 && (text[i-1] == '.' || text[i-1] == '-') && isDigit(text[i-2]) {
			return i, i
		}
		return i, i + cardLength(rest)
	}
	const shortestKey = 16
	for _, prefix := range [...]string{"Bearer ", "bearer ", "eyJ", "sk_live_", "sk_test_", "rk_live_", "whsec_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AKIA"} {
		if rest[0] != prefix[0] || !strings.HasPrefix(rest, prefix) {
			continue
		}
		end := len(prefix)
		for end < len(rest) && (isWordByte(rest[end]) || strings.IndexByte(".+/=~", rest[end]) >= 0) {
			end++
		}
		if end-len(prefix) >= shortestKey {
			return i + strings.IndexByte(prefix, ' ') + 1, i + end
		}
	}
	if login, isBasic := strings.CutPrefix(rest, "Basic "); isBasic {
		end := 0
		for end < len(login) && (isAlphanumeric(login[end]) || strings.IndexByte("+/=", login[end]) >= 0) {
			end++
		}
		if plain, err := base64.StdEncoding.DecodeString(login[:end]); err == nil && !isBinary(string(plain)) && strings.Contains(string(plain), ":") {
			return len(text) - len(login), len(text) - len(login) + end
		}
	}
	if strings.HasPrefix(rest, "-----BEGIN ") && strings.Contains(rest[:min(len(rest), 50)], "PRIVATE KEY") {
		if end := strings.Index(rest, "-----END "); end >= 0 {
			return i, i + end
		}
		return i, len(text)
	}
	return i, i
}

// signature finds a long value of a URL's parameter whose name is ordinary anywhere else.
func signature(text string, i int) (from, to int) {
	const shortest = 12
	name, _, _ := strings.Cut(text[i:min(i+len("X-Goog-Signature="), len(text))], "=")
	if from = i + len(name) + 1; from < len(text) && text[from-1] == '=' && slices.Contains([]string{"sig", "signature", "x-amz-signature", "x-goog-signature", "key", "code"}, lower(name)) {
		if to = until(text, from, "& \t\r\n\"'<>\\"); to-from >= shortest {
			return from, to
		}
	}
	return 0, 0
}

// userOption finds the password in the user:password that a command such as curl is given at i.
func userOption(text string, i int) (from, to int) {
	ends := " \t\r\n"
	if start := skip(text, i, `\`); start < len(text) && (text[start] == '"' || text[start] == '\'') {
		i, ends = start+1, text[start:start+1]+"\n"
	}
	colon := i + strings.IndexByte(text[i:min(i+maxName, len(text))], ':')
	// A number is the id of a user of the operating system, and a group follows it.
	if colon < i || strings.ContainsAny(text[i:colon], ends) || colon > i && skip(text, i, "0123456789") == colon {
		return 0, 0
	}
	return colon + 1, until(text, colon+1, ends)
}

// identifiedBy finds the rest of the line after SQL's IDENTIFIED [WITH plugin] BY, if a quote comes first.
func identifiedBy(text string, i int) (from, to int) {
	const keyword, by, longest = "identified ", " by ", 64
	if !strings.EqualFold(text[i:min(i+len(keyword), len(text))], keyword) {
		return 0, 0
	}
	for at := i + len(keyword) - 1; at < i+longest && at+len(by) < len(text); at++ {
		if from = at + len(by); strings.EqualFold(text[at:from], by) && strings.IndexByte(`'"\`, text[from]) >= 0 {
			return from, until(text, from, "\n")
		}
	}
	return 0, 0
}

// login finds the password in scheme://user:password@host.
func login(text string, i int) (from, to int) {
	authority := text[i:until(text, i, "/ \t\r\n\"'<>")]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon >= 0 && at < 0 && authority[0] != '[' && strings.Trim(authority[colon:], ":0123456789.,;)") != "" {
		// That is no port, so it is a password with a slash or a quote that was not escaped.
		address, _, _ := strings.Cut(text[i:min(i+maxName, len(text))], " ")
		at = strings.LastIndexByte(address, '@')
	}
	if colon < 0 || colon > at {
		return 0, 0
	}
	return i + colon + 1, i + at
}

// cardLength is the length of the card number that starts text, whole or in groups, or 0.
func cardLength(text string) (length int) {
	const shortestGroup = 4
	var buffer [19]byte
	digits, group := buffer[:0], 0
	for i := 0; i < len(text) && len(digits) < len(buffer); i++ {
		if !isDigit(text[i]) {
			gap := gapLength(text[i:])
			if group < shortestGroup || gap == 0 {
				break
			}
			group, i = 0, i+gap-1
			continue
		}
		digits, group = append(digits, text[i]), group+1
		if (i+1 == len(text) || !isAlphanumeric(text[i+1])) && isCard(string(digits)) {
			length = i + 1
		}
	}
	return length
}

// gapLength is the length of what may stand between a card number's groups, or 0.
func gapLength(text string) int {
	for _, gap := range [...]string{" - ", "  ", " ", "-", "+", "%20", "\u00a0", "\u202f"} {
		if strings.HasPrefix(text, gap) {
			return len(gap)
		}
	}
	return 0
}

// isCard asks for an issuer's first digits and length as well as the check digit, which one id in ten would pass alone.
func isCard(digits string) bool {
	if len(digits) < 14 {
		return false
	}
	var issued bool
	switch start := digits[:2]; len(digits) {
	case 14:
		issued = start == "30" || start == "36" || start == "38"
	case 15:
		issued = start == "34" || start == "37"
	case 16:
		issued = start >= "22" && start <= "27" || start == "35" || start >= "40" && start <= "55" || start >= "60" && start <= "67"
	case 19:
		issued = start[0] == '4' || start == "62"
	}
	sum := 0
	for i := range len(digits) {
		n := int(digits[len(digits)-1-i]-'0') << (i % 2)
		sum += n/10 + n%10
	}
	return issued && sum%10 == 0
}
