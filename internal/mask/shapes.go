package mask

import "strings"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isAlphanumeric(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isWordByte(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' }

// shape finds a secret that needs no name, in the word that starts at i.
func shape(text string, i int) (from, to int) {
	rest := text[i:]
	if rest == "" {
		return i, i
	} else if isDigit(rest[0]) {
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
	if strings.HasPrefix(rest, "-----BEGIN ") && strings.Contains(rest[:min(len(rest), 50)], "PRIVATE KEY") {
		if end := strings.Index(rest, "-----END "); end >= 0 {
			return i, i + end
		}
		return i, len(text)
	}
	return i, i
}

// cardLength is the length of the card number that starts text, whole or in groups, or 0.
func cardLength(text string) (length int) {
	const shortestGroup = 4
	var buffer [19]byte
	digits, group := buffer[:0], 0
	for i := 0; i < len(text) && len(digits) < len(buffer); i++ {
		if !isDigit(text[i]) {
			if group < shortestGroup || text[i] != ' ' && text[i] != '-' && text[i] != '+' {
				break
			}
			group = 0
			continue
		}
		digits, group = append(digits, text[i]), group+1
		if (i+1 == len(text) || !isAlphanumeric(text[i+1])) && isCard(string(digits)) {
			length = i + 1
		}
	}
	return length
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
