package format

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/wire"
)

// This file reads the signs by which frameworks and home-made code mark a message that they publish again.

// Purpose is what the name of a queue, an exchange or a routing key says that it is for.
type Purpose uint8

// The purposes. Where a name has words of several, the last in this list wins.
const (
	ForWork Purpose = iota
	// ForErrors may as well be a kind of message, as in logs.error.
	ForErrors
	ForRetries
	ForDeadLetters
)

// PurposeOf goes by the words in some names.
func PurposeOf(names ...string) (purpose Purpose) {
	for _, name := range names {
		var word [len("parkinglot") + 1]byte
		for i, n := 0, 0; i <= len(name); i++ {
			letter := i < len(name) && name[i]|0x20-'a' < 26
			if n > 0 && (!letter || name[i] < 'a' && name[i-1] >= 'a') {
				purpose, n = max(purpose, purposeOfWord(word[:n])), 0
			}
			if letter && n < len(word) {
				word[n], n = name[i]|0x20, n+1
			}
		}
	}
	return purpose
}

func purposeOfWord(word []byte) Purpose {
	switch string(word) {
	case "error", "errors", "failed", "failure", "failures", "skipped":
		return ForErrors
	case "retry", "retries", "delay", "delays", "delayed", "wait", "backoff", "dq":
		return ForRetries
	case "dlq", "dlx", "dead", "deadletter", "poison", "parking", "parkinglot", "xq":
		return ForDeadLetters
	}
	return ForWork
}

// Tries adds up the headers that count a message's tries, such as x-retry-count. It decodes no other header.
func Tries(properties []byte) (tries int) {
	for field := range wire.RawHeaders(properties) {
		tries += triesIn(field)
		for inner := range field.Fields { // Laravel has a table of its own.
			tries += triesIn(inner)
		}
	}
	return tries
}

func triesIn(field wire.RawField) int {
	if len(field.Value) > 8 || !countsTries(field.Key) {
		return 0
	}
	value := field.Decoded()
	n, _ := value.Int()
	if text, isText := value.Text(); isText {
		n, _ = strconv.ParseInt(text, 10, 32) // Any other text counts nothing.
	} else if number, isFloat := value.Float(); isFloat {
		n = int64(number)
	}
	return int(min(max(n, 0), 1<<20))
}

func countsTries(key []byte) bool {
	var buffer [wire.MaxName]byte
	name := buffer[:0]
	for _, c := range key {
		if c|0x20-'a' < 26 {
			name = append(name, c|0x20)
		}
	}
	name = bytes.TrimSuffix(bytes.TrimSuffix(name, []byte("count")), []byte("number"))
	for _, end := range [...]string{"retry", "retries", "retried", "attempt", "attempts", "redelivery", "redeliveries", "xtries", "defer"} {
		if bytes.HasSuffix(name, []byte(end)) {
			return !bytes.Contains(name, []byte("max"))
		}
	}
	return string(name) == "tries"
}

// TaskID is what a retry may be known by if it carries no tracker id: the message's own id, or its framework's.
// Symfony has none, so its message stands for it. Since Symfony copies headers, that is needed only if it is untagged.
func TaskID(labels *wire.Labels, body []byte, untagged bool) string {
	switch {
	case isTask(body):
		return parseTask(body).text("message_id")
	case untagged && isEnvelope(body):
		sum := sha256.Sum256(symfonyMessage(body))
		return string(sum[:])
	}
	return cmp.Or(labels.MessageID, labels.CorrelationID)
}

// isTask reports cheaply whether a body starts as Dramatiq's do.
func isTask(body []byte) bool { return bytes.HasPrefix(body, []byte(`{"queue_name":`)) }

// MayRepeat reports cheaply whether a message may be one that a consumer has published again.
func MayRepeat(exchange, routingKey string, properties, body []byte) bool {
	for field := range wire.RawHeaders(properties) {
		if key := string(field.Key); key == "x-exception-message" || key == stampHeader+redeliveryStamp {
			return true
		}
	}
	return PurposeOf(exchange, routingKey) != ForWork || Tries(properties) > 0 || isTask(body) ||
		isEnvelope(body) && (body[0] != 'O' || bytes.Contains(body, []byte("RedeliveryStamp")))
}

// Signs is what a published message says of an earlier attempt.
type Signs struct {
	// Retry reports that a framework has marked it as one.
	Retry bool
	// Error is the handler's, from a framework's record or a header that is named like one.
	Error string
	// Queues are those that its headers name, as x-original-queue does.
	Queues []string
}

var (
	bodyCount   = regexp.MustCompile(`(?i)"_?(retries|retry|retry_?count|attempts?|attempt_?count|tries)"\s*:\s*[1-9]`)
	errorHeader = regexp.MustCompile(`(?i)(^|[^a-z]|last)(error|exception|failure)([-_.]?(message|msg|reason|text))?$`)
)

// searchedBody is how much of each end of a body is searched for a count.
const searchedBody = 8 << 10

// ReadSigns reads a publish, of which death is what Read makes.
func ReadSigns(letter *Letter, death *Death) (s Signs) {
	headers, body := readableHeaders(&letter.Properties), letter.Body
	for _, field := range headers {
		text, _ := field.Value.Text()
		switch key := strings.ToLower(field.Key); {
		case text == "" || strings.Contains(key, "-death"):
		case strings.HasSuffix(key, "queue"):
			s.Queues = append(s.Queues, text)
		case s.Error == "" && errorHeader.MatchString(key):
			s.Error = clip(strings.TrimSpace(text), maxReason)
		}
	}
	if !slices.Contains([]string{"", ReasonUnknown, ReasonRejected, ReasonDeliveryLimit}, death.Reason) && !NeverTried(death.Reason) {
		s.Error = death.Reason
	}
	if death.Format == Symfony {
		s.Retry = readStamps(headers, decodeEnvelope(body)).RetryCount > 0
	}
	return s
}

// CountsInBody reports whether a JSON body counts at least one try.
func CountsInBody(body []byte) bool {
	return bodyCount.Match(body[:min(len(body), searchedBody)]) || len(body) > searchedBody && bodyCount.Match(body[len(body)-searchedBody:])
}
