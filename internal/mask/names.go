package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxName bounds a name, in bytes.
const maxName = 100

// kind says what a secret's value may look like, and so how much of a sentence that names it can be shown.
type kind uint8

const (
	ordinary kind = iota
	// assigned is an everyday word, which names a secret only before a separator.
	assigned
	// key is never a plain word, nor a small number.
	key
	// number is never a plain word.
	number
	// phrase may be anything.
	phrase
)

// secretWord is spelt with a space wherever a name may have punctuation.
type secretWord struct {
	spelling string
	kind     kind
	// whole is for one that is part of other words, as "pin" is of "shipping".
	whole bool
}

// secretWords are listed by their first two letters.
var secretWords = func() (words [1 << 10][]secretWord) { //nolint:gochecknoglobals // A lookup table that is never written.
	add := func(k kind, whole bool, list string) {
		for spelling := range strings.SplitSeq(list, ",") {
			words[initials(spelling)] = append(words[initials(spelling)], secretWord{spelling, k, whole})
		}
	}
	add(ordinary, false, "secretar,tokeniz,tokenis,unexpected token,cancellation token,pw==") // Base64 may end so.
	add(phrase, false, "pass word,passwd,passwort,pass phrase,pass code,secret")
	add(key, false, "token,credential,authorization,authorisation,api key,private key,access key,signing key,encryption key,account key,subscription key")
	add(number, false, "card num,credit card,cc number,security code,account number,social security n,cvv,pincode,pinnumber,otpcode")
	add(number, false, "verification code,reset code,recovery code,backup code,login code,one time code,mfa code")
	add(phrase, true, "pwd,dbpwd,userpwd,newpwd,oldpwd,dbpass,userpass,newpass,oldpass")
	add(key, true, "jwt")
	add(number, true, "pin,cvc,otp,ssn,iban,card no")
	add(assigned, false, "cookie")
	add(assigned, true, "pass,pw,pan,auth")
	return words
}()

func initials(text string) int { return int(text[0]&31)<<5 | int(text[1]&31) }

// spell is a name in lower case, with a space between each two letters.
func spell(name string) string {
	letters := strings.Split(strings.ToLower(name), "")
	return strings.Join(slices.DeleteFunc(letters, func(l string) bool { return !strings.ContainsFunc(l, isLetterOrDigit) }), " ")
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// spelt returns where a spelling ends if it starts at i, and otherwise 0.
func spelt(text string, i int, spelling string) int {
	for _, want := range spelling {
		have, size := utf8.DecodeRuneInString(text[i:])
		if want == ' ' && strings.ContainsRune(" _-.", have) || unicode.ToLower(have) == want {
			i += size
		} else if want != ' ' {
			return 0
		}
	}
	return i
}

// isBoundary reports whether a word starts or ends at i, as in "user_pin", "userPin" and "PINCode".
func isBoundary(text string, i int) bool {
	if i == 0 || i == len(text) || !isLetter(text[i-1]) || !isLetter(text[i]) {
		return true
	}
	return text[i] <= 'Z' && (text[i-1] > 'Z' || i+1 < len(text) && text[i+1] > 'Z' && isLetter(text[i+1]))
}

// mayStartWord spares nearly every place the call of wordAt.
func (r *Rules) mayStartWord(text string, i int) bool {
	return r.extra != nil || i+1 < len(text) && secretWords[initials(text[i:])] != nil
}

// wordAt finds the secret's word that starts at i. It also gives the end of an ordinary word that has one inside.
func (r *Rules) wordAt(text string, i int) (end int, _ kind) {
	for _, spelling := range r.extra {
		if !isBoundary(text, i) {
			break
		} else if end := spelt(text, i, spelling); end > 0 && (isBoundary(text, end) || text[end] == 's' && isBoundary(text, end+1)) {
			return end, key
		}
	}
	if i+1 < len(text) {
		for _, word := range secretWords[initials(text[i:])] {
			if end := spelt(text, i, word.spelling); end > 0 && (!word.whole || isBoundary(text, i) && isBoundary(text, end)) {
				return end, word.kind
			}
		}
	}
	return i, ordinary
}

// firstWord finds the first secret's word in a text.
func (r *Rules) firstWord(text string) (start, end int, k kind) {
	for ; start < len(text); start = max(start+1, end) {
		if !r.mayStartWord(text, start) {
			continue
		} else if end, k = r.wordAt(text, start); k != ordinary {
			break
		}
	}
	return start, end, k
}

func (r *Rules) isSecret(name string) bool {
	_, _, k := r.firstWord(name)
	return k != ordinary
}

// endsIn reports whether a name's last word, less a plural's "s", is one of some, which are singular and in lower case.
func endsIn(name string, words ...string) bool {
	end := len(strings.TrimSuffix(name, "s"))
	for _, word := range words {
		if at := end - len(word); at >= 0 && name[at]|0x20 == word[0] && isBoundary(name, at) && strings.EqualFold(name[at:end], word) {
			return true
		}
	}
	return false
}

// labels reports whether a member's text names a secret that is kept beside it: {"field":"password","to":"…"}.
// The elements of an array have no name.
func (r *Rules) labels(name, text string) bool {
	if len(text) > maxName {
		return false
	}
	start, end, k := r.firstWord(text)
	switch spaces := strings.Count(text, " "); {
	case k == ordinary, spaces > 3, strings.Contains(text, "://"), strings.Contains(text, "="), r.isSecret(name):
		return false
	case k == assigned && (end < len(text) || spaces > 0 || name != "" && !isLabel(name)), end-start <= len("pass") && spaces > 0 && text[start+1] > 'Z':
		return false // "/auth/login", "Chocolate cookie" and "Rolling pin"
	case name == "" || isLabel(name):
		return true
	}
	return start == 0 && end == len(text) && !strings.EqualFold(text[:min(end, len("credit"))], "credit") && !endsIn(name, "queue", "exchange", "key")
}

func isLabel(name string) bool {
	return endsIn(name, "name", "key", "field", "label", "header", "param", "parameter", "path", "pointer", "loc", "property",
		"attribute", "attr", "column", "setting", "variable", "k", "n") &&
		!slices.ContainsFunc([]string{"routing", "queue", "event", "command", "class", "type", "task", "job", "service"}, func(start string) bool { return spelt(name, 0, start) > 0 })
}

// namesValue is the weaker sign of a pair, under any name: {"type":"access_token","value":"…"}. It hides only what isValue names.
func (r *Rules) namesValue(text string) bool {
	return len(text) <= maxName && !strings.Contains(text, " ") && r.isSecret(text) && spelt(text, 0, "credit") == 0
}

func isValue(name string) bool {
	return endsIn(name, "value", "val", "v", "old", "new", "input", "answer")
}

// isStatement reports whether a text names a secret and has places for arguments, as SQL and a log's template do.
func (r *Rules) isStatement(text string) bool {
	return strings.ContainsAny(text, "?$%{@:") && strings.Contains(text, " ") && !strings.Contains(text, "://") && r.isSecret(text)
}

// isValueList reports whether an array's name says that its values are named elsewhere, and known by their position.
func isValueList(name string) bool {
	return endsIn(name, "row", "data", "arg", "argument", "param", "parameter", "bind", "binding") || strings.HasSuffix(lower(name), "values")
}

// describesPair reports whether a member beside a label is known not to hold its value.
func describesPair(name string) bool { return endsIn(name, "op", "type", "id", "at", "timestamp") }
