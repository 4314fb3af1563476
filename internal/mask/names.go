package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxName is how much of a name's end is read, in bytes.
const maxName = 100

type kind uint8

const (
	ordinary kind = iota
	secret
	// token is a secret whose name is also common in errors, as in "refresh token: timeout".
	token
	// credentials is a secret with spaces in it, such as "Basic dXNlcg==".
	credentials
	// card is a secret whose name is also a way to pay.
	card
)

// spelling is a name in lower case, without punctuation.
type spelling struct {
	letters string
	// starts marks where a word begins.
	starts [maxName + 1]bool
}

func spell(name string) (s spelling) {
	var buffer [maxName + 8]byte
	letters, previous := buffer[:0], ' '
	for _, r := range name[max(len(name)-maxName, 0):] {
		if (unicode.IsLetter(r) || unicode.IsDigit(r)) && len(letters) < maxName {
			s.starts[len(letters)] = !unicode.IsLetter(previous) || unicode.IsUpper(r) && !unicode.IsUpper(previous)
			letters = utf8.AppendRune(letters, unicode.ToLower(r))
		}
		previous = r
	}
	s.letters = string(letters)
	return s
}

// endsInWord reports whether "userPin" ends in "pin", which "spin" does not.
func (s *spelling) endsInWord(word string) bool {
	return strings.HasSuffix(s.letters, word) && s.starts[min(len(s.letters)-len(word), maxName)]
}

// The built-in names, in lower case.
const (
	tokenEndings      = "token "
	tokenWord         = "auth"
	credentialEndings = "authorization cookie "
	cardEndings       = "creditcard "
	secretEndings     = "password passwd passphrase passcode secret credential apikey secretkey privatekey accesskey signingkey " +
		"encryptionkey accountkey subscriptionkey cardnumber cardnum cardno ccnumber securitycode cvvcode cvccode otpcode pincode " +
		"pinnumber ssnnumber ibannumber accountnumber socialsecuritynumber "
	// secretWords are too short to count unless they are a whole word.
	secretWords = "pwd pass pin pan cvv cvc otp jwt ssn iban "
	// qualifiers may follow a name, as in "password_confirmation".
	qualifiers = "confirmation confirm repeat hash value plain text string str base new old "
)

// mayBeBuiltIn rules out nearly every name by its last three letters, less a plural's "s".
func mayBeBuiltIn(name string) bool {
	const all = tokenEndings + tokenWord + credentialEndings + cardEndings + secretEndings + secretWords + qualifiers
	var last [4]byte
	missing := len(last)
	for i := len(name) - 1; i >= 0 && missing > 0; i-- {
		if isAlphanumeric(name[i]) && !isDigit(name[i]) {
			missing--
			last[missing] = name[i] | 0x20
		}
	}
	if last[3] == 's' {
		return missing == 0 && strings.Contains(all, string(last[:3]))
	}
	return missing <= 1 && strings.Contains(all, string(last[1:]))
}

// kindOf judges a name by its end, so "db_password" is a secret and "password_changed_at" is not.
func (r Rules) kindOf(name string) kind {
	if len(r.extra) == 0 && !mayBeBuiltIn(name) {
		return ordinary
	}
	s := spell(name)
	isExtra := func() bool { return slices.ContainsFunc(r.extra, s.endsInWord) }
	if isExtra() {
		return secret
	}
	s.letters = strings.TrimRightFunc(s.letters, unicode.IsDigit)
	for qualifier := range strings.FieldsSeq(qualifiers) {
		s.letters = strings.TrimSuffix(s.letters, qualifier)
	}
	endsIn := func(endings string) bool {
		for ending := range strings.FieldsSeq(endings) {
			if endings == secretWords && s.endsInWord(ending) || endings != secretWords && strings.HasSuffix(strings.TrimSuffix(s.letters, "s"), ending) {
				return true
			}
		}
		return false
	}
	switch {
	case endsIn(tokenEndings), s.endsInWord(tokenWord):
		return token
	case endsIn(credentialEndings):
		return credentials
	case endsIn(cardEndings):
		return card
	case endsIn(secretEndings), endsIn(secretWords), isExtra():
		return secret
	}
	return ordinary
}
