package format

import (
	"strconv"
	"strings"
)

// readSpring reads a letter from RepublishMessageRecoverer, which records the route but no queue.
// An x-death beside it is from some earlier hop, and proves nothing.
func readSpring(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	death.GaveUp = true
	death.Reason = labelled(exceptionClass(text(headers, "x-exception-stacktrace")), text(headers, "x-exception-message"))
	exchange, named := headers.Get("x-original-exchange").Text()
	if key, keyed := headers.Get("x-original-routingKey").Text(); named && keyed {
		death.Exchange, death.RoutingKey = exchange, key
		if exchange == "" {
			death.Queue = key
		}
	}
	if isStreamDLQ(letter) {
		death.Format, death.Queue = SpringCloudStream, letter.RoutingKey
	}
}

// isStreamDLQ recognises Spring Cloud Stream's default layout, in which the
// letter's key is the failing queue: NAME, or NAME-3 for a partition, into NAME.dlq.
func isStreamDLQ(letter *Letter) bool {
	name, ok := strings.CutSuffix(letter.Source, ".dlq")
	// A letter that was handed back has come through a fanout that is named after its queue.
	if !ok || !strings.HasSuffix(letter.Exchange, "DLX") && letter.Exchange != FanoutPrefix+letter.Source {
		return false
	}
	partition, ok := strings.CutPrefix(letter.RoutingKey, name+"-")
	_, err := strconv.ParseUint(partition, 10, 32)
	return letter.RoutingKey == name || ok && err == nil
}

// exceptionClass names the exception that x-exception-message belongs to: the listener's, inside Spring's wrapper.
func exceptionClass(trace string) string {
	if _, cause, ok := strings.Cut(trace, "\nCaused by: "); ok {
		trace = cause
	}
	class, _, _ := strings.Cut(firstLine(trace), ":")
	if strings.Contains(class, " ") {
		return ""
	}
	return class
}
