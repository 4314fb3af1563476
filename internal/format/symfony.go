package format

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/wire"
)

// Symfony Messenger records a failure in stamps. Its default serializer puts them in the body, beside the
// message, as PHP data. The Symfony Serializer puts each class of stamp in a header.
const (
	stampClass  = `Symfony\Component\Messenger\Stamp\`
	stampHeader = "X-Message-Stamp-"

	failureStamp    = stampClass + "SentToFailureTransportStamp"
	redeliveryStamp = stampClass + "RedeliveryStamp"
	errorStamp      = stampClass + "ErrorDetailsStamp"
	delayStamp      = stampClass + "DelayStamp"

	// An envelope starts with one of these. It is in base64 if it would not be valid UTF-8.
	envelopeStart       = `O:36:\"Symfony\\Component\\Messenger\\Envelope\":`
	envelopeStartBase64 = "TzozNjpcIlN5bWZvbnlcXENvbXBvbmVudFxcTWVzc2VuZ2VyXFxFbnZlbG9wZVwi"
)

// isStaleStamp leaves HandledStamp on, so that a handler that has succeeded is not run again.
func isStaleStamp(class string) bool {
	return class == failureStamp || class == redeliveryStamp || class == errorStamp || class == delayStamp
}

func isSymfony(p *wire.Properties, body []byte) bool {
	return isEnvelope(body) || slices.ContainsFunc(p.Headers, func(f wire.Field) bool { return strings.HasPrefix(f.Key, stampHeader) })
}

func isEnvelope(body []byte) bool {
	return bytes.HasPrefix(body, []byte(envelopeStart)) || bytes.HasPrefix(body, []byte(envelopeStartBase64))
}

// decodeEnvelope returns "" for a body that is not a whole envelope.
func decodeEnvelope(body []byte) phpValue {
	if !isEnvelope(body) {
		return ""
	}
	if body[0] != 'O' {
		body, _ = base64.StdEncoding.AppendDecode(nil, body) // What is cut short fails the scan.
	}
	envelope := strings.NewReplacer(`\0`, "\x00", `\\`, `\`, `\"`, `"`, `\'`, `'`).Replace(string(body))
	if phpScan(envelope, nil) != len(envelope) {
		return ""
	}
	return phpValue(envelope)
}

func encodeEnvelope(envelope phpValue) []byte {
	body := []byte(strings.NewReplacer("\x00", `\0`, `\`, `\\`, `"`, `\"`, `'`, `\'`).Replace(string(envelope)))
	if !utf8.Valid(body) {
		return base64.StdEncoding.AppendEncode(nil, body)
	}
	return body
}

// stamps is what the newest stamp of each class says.
type stamps struct {
	ExceptionClass, ExceptionMessage string
	OriginalReceiverName             string
	RetryCount                       int
}

func readStamps(headers wire.Table, envelope phpValue) (s stamps) {
	if envelope != "" {
		all := envelope.get("stamps").value
		failure := all.get(errorStamp).value.last()
		s.ExceptionClass, s.ExceptionMessage = failure.get("exceptionClass").value.text(), failure.get("exceptionMessage").value.text()
		s.OriginalReceiverName = all.get(failureStamp).value.last().get("originalReceiverName").value.text()
		count := all.get(redeliveryStamp).value.last().get("retryCount").value
		s.RetryCount, _ = strconv.Atoi(strings.Trim(string(count), "i:;")) // It is 0 if there is no such stamp.
		return s
	}
	for _, class := range []string{errorStamp, failureStamp, redeliveryStamp} {
		var list []json.RawMessage
		if json.Unmarshal([]byte(text(headers, stampHeader+class)), &list) == nil && len(list) > 0 {
			_ = json.Unmarshal(list[len(list)-1], &s) // A field of another type stays unknown.
		}
	}
	return s
}

func readSymfony(letter *Letter, death *Death) {
	headers, envelope := letter.Properties.Headers, decodeEnvelope(letter.Body)
	death.Type = cmp.Or(death.Type, envelope.get("message").value.text(), text(headers, "type"))
	s := readStamps(headers, envelope)
	failure := labelled(s.ExceptionClass, s.ExceptionMessage)
	// The count starts again in the failure transport, so a higher one is a retry from there.
	if s.OriginalReceiverName == "" || s.RetryCount > 0 {
		readXDeath(letter, death)
		death.explain(failure)
		return
	}
	death.GaveUp, death.Reason = true, failure
	// The stamp names a transport, not a queue. But the versions that write ErrorDetailsStamp use the queue as the key.
	if failure != "" && !wasRekeyed(letter) {
		death.failedIn(letter.RoutingKey)
	}
}

// wasRekeyed reports whether the broker may have changed the letter's key since Messenger published it.
func wasRekeyed(letter *Letter) bool {
	entries, _ := letter.Properties.Headers.Get(deathHeader).Array()
	if len(entries) == 0 {
		return false
	}
	newest, _ := entries[0].Table()
	keys, _ := newest.Get("routing-keys").Array()
	queue := text(newest, "queue")
	return !strings.HasSuffix(queue, "_retry") && !strings.HasSuffix(queue, "_delay") && !slices.Contains(keys, wire.String(letter.RoutingKey))
}

func mendSymfony(r *Replay) {
	envelope := decodeEnvelope(r.Body)
	var stale []string
	for stamp := range envelope.get("stamps").value.members() {
		if name := strings.TrimPrefix(stamp.name, stampClass); isStaleStamp(stamp.name) && !slices.Contains(stale, name) {
			stale = append(stale, name)
		}
	}
	if stale == nil {
		return
	}
	fresh, ok := envelope.without("stamps", isStaleStamp)
	if !ok || r.Properties.Headers.Has("Body-Sign") {
		r.note("body", "stamps", "stamps", "Its stamps cannot be taken off safely. If it fails again, Messenger will not send it to the failure transport.")
		return
	}
	r.Body = encodeEnvelope(fresh)
	for _, name := range stale {
		r.note("body."+name, "[…]", "", whyFramework)
	}
}

// symfonyMessage is the message in an envelope, with references that do not depend on the stamps before it.
func symfonyMessage(body []byte) []byte {
	envelope := decodeEnvelope(body)
	if bare, ok := envelope.without("stamps", func(string) bool { return true }); ok {
		envelope = bare
	}
	return []byte(envelope.get("message").value)
}
