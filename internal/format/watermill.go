package format

// readWatermill reads a letter from the poison queue middleware. It names a
// topic, and which queue that means is up to the subscriber. The reason names
// the handler, so that one group never mixes two subscribers' messages.
func readWatermill(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	death.GaveUp = true
	where := text(headers, "handler_poisoned")
	if topic := text(headers, "topic_poisoned"); topic != "" {
		where += " on topic " + topic
	}
	death.Reason = labelled(where, text(headers, "reason_poisoned"))
}
