package mask

import (
	"regexp"
	"strings"
)

// plainWords are what errors say about a secret. They keep "read secret: permission denied" readable.
const plainWords = " a access after again against already an and any are argument as at attempt attempts authentication bad basic be bearer because been" +
	" before blank broken but by call can can't canceled cancelled cannot cause change changed character characters check client closed connect connection" +
	" constraint contain context could couldn't deadline declined decode decrypt delivery_limit denied dial did digit digits does doesn't email empty endpoint eof error" +
	" exceeded exist exists expected expired failed failure false fetch field file for forbidden format found from gateway get given got has hash have" +
	" header host http i/o in incorrect invalid is isn't it least length limit link load locked login long lookup mail malformed manager many maxlen match may" +
	" message mismatch missing must nil no none not null of on or out parse peer permission please policy post property provided read reading refresh" +
	" refused rejected relation request required reset response retry returned revoked rotation rpc send sent server service set short should signature" +
	" status store string such supplied tcp than that the this throttled timed timeout to too true try type unable unauthorized unavailable undefined unexpected" +
	" unknown unreachable update user valid validation value verification verify vhost violates was weak were when while will with without wrong "

// subjects come before what an error is about, which is not the secret: "token expired for order 48213".
const subjects = " order user customer tenant invoice account id host tcp queue vhost relation position line status http at after since until least "

var (
	word  = regexp.MustCompile(`^(?:[A-Z]?[a-z]{1,13}(?:['_-][a-z]{1,11}){0,3}|[A-Z]{2,5})$`)
	count = regexp.MustCompile(`^\d{1,3}(?:m?s|\.\d\d)?$`)
	// leading is a value that comes before its name: "4711 is your PIN", "bad value 4711 for pin".
	leading   = regexp.MustCompile(`(?i)(\S+) (?:is|as|ist) (?:not )?(?:your|the|an?|my|our|ihre?|deine?) (?:\S+ ){0,4}$|\b(?:value|input|entry):? (\S+) (?:for|of|in|at) (?:\S+ ){0,3}\W?$`)
	plainPath = regexp.MustCompile(`^(?:/[a-z_.-]{0,15}\d?)*[:,.)]*$`)
)

// IsPlain reports whether a text is only a few words that are never taken for a secret, such as "rejected".
func IsPlain(text string) bool {
	for word := range strings.SplitSeq(text, " ") {
		if len(text) > maxName/4 || !strings.Contains(plainWords, " "+strings.ToLower(word)+" ") {
			return false
		}
	}
	return true
}

func isPlainPath(path string) bool { return plainPath.MatchString(path) }

// sentence passes over the words after a secret's name that cannot be its value, and hides from the first that could.
// After a colon or an "is", the value is expected, and only plainWords are passed over.
func (p *prose) sentence(name, from int, k kind, expected bool) int {
	text, previous, passed, afterColon := p.source, "", 0, expected
	stated := false // The value is expected after an "is". After a later colon, another clause is as likely.
	if k == assigned {
		return from
	}
	for i := skip(text, from, " \t"); ; i = skip(text, i, " \t") {
		if ended := i == len(text) || text[i] == '\r' || text[i] == '\n'; ended && expected && (passed == 0 || previous == "") {
			return p.value(name, i) // It is on the next line.
		} else if ended && afterColon && passed == 1 && (len(previous) <= 2 || previous == "bearer" || previous == "basic") {
			return p.value(name, from)
		} else if ended {
			p.mentioned(name)
			return i
		}
		end := until(text, i, " \t\r\n")
		bare := strings.TrimRight(strings.TrimLeft(text[i:end], "("), `.,:;!?)"'`)
		lowered := strings.ToLower(bare)
		start, stop, named := p.firstWord(bare)
		switch isName := named != ordinary && start == 0 && stop >= len(bare)-1 && word.MatchString(bare); {
		case isName && !expected:
			k = max(k, named)
		case IsPlain(bare) && (passed > 0 || !afterColon || k != phrase || end < len(text) && text[end] == ' '):
		case len(bare) <= 1 && end-i <= 3 && !strings.ContainsFunc(bare, isLetterOrDigit) && (passed > 0 || !expected):
		case previous != "" && strings.Contains(subjects, " "+previous+" ") && !strings.ContainsAny(bare, "={[<"):
		case k == key && passed > 0 && count.MatchString(bare):
		case passed > 0 && strings.Contains(subjects, " "+lowered+" "):
		case k != phrase && word.MatchString(bare) && (!expected || passed > 0 && !afterColon && !stated && (previous != "" || strings.HasPrefix(text[end:], " "))):
		case afterColon && passed < 2:
			return p.value(name, from)
		default:
			p.mentioned(name)
			return p.value(name, i)
		}
		if previous = lowered; text[end-1] == ':' || lowered == "is" || lowered == "was" {
			previous, expected, stated = "", true, text[end-1] != ':'
		}
		i, passed = end, passed+1
	}
}

// mentioned hides what a line quotes or offers before it names a secret without its value: "hunter2" is not a valid password.
func (p *prose) mentioned(name int) {
	from := p.quotesFrom + strings.LastIndexByte(p.source[min(p.quotesFrom, name):name], '\n') + 1
	// An indented line goes on from the one above, as where Jackson names the field.
	if from > p.quotesFrom && from < name && (p.source[from] == ' ' || p.source[from] == '\t') {
		from = p.quotesFrom + strings.LastIndexByte(p.source[p.quotesFrom:from-1], '\n') + 1
	}
	line := p.source[min(from, name):name]
	for _, found := range append(quotation.FindAllStringSubmatchIndex(line, -1), quotedWord.FindAllStringSubmatchIndex(line, -1)...) {
		start, end := max(found[2], found[4]), max(found[3], found[5])
		before := strings.TrimRight(line[:start-1], " ")
		if subject := before[strings.LastIndexByte(before, ' ')+1:]; !strings.Contains(subjects, " "+subject+" ") && !strings.Contains(line[start:end], "://") {
			p.hide(from+start, from+end)
		}
	}
	near := max(len(line)-2*maxName, 0)
	if found := leading.FindStringSubmatchIndex(line[near:]); found != nil {
		start, end := near+max(found[2], found[4]), near+max(found[3], found[5])
		start = skip(line[:end], start, `"'`)
		if value := strings.TrimRight(line[start:end], `"'`); !word.MatchString(value) {
			p.hide(from+start, from+start+len(value))
		}
	}
	p.named, p.quotesFrom = true, max(p.quotesFrom, name)
}
