package message

// MaxRounds is the count of Rounds at which retry rules stop.
const MaxRounds = 10

// Retries is how far retry rules have gone with a leg.
type Retries struct {
	// Attempts counts their replays of it, and of the messages that it is known to come from.
	Attempts int
	// Rounds counts the replays in a row after which a letter came that may, or may not, be the same message under another id and body.
	Rounds int
}

// Retries counts those of every rule, so that a message whose error keeps changing stops too.
func (m *Message) Retries(queue string) (r Retries) {
	for i := range m.Events {
		switch e := &m.Events[i]; {
		case e.Queue != queue:
		case e.Kind == Replayed && e.Flags.Has(ByRule):
			r.Attempts += 1 + e.Repeats
		case e.Letter != nil:
			r = Retries{max(r.Attempts, e.Letter.Inherited.Attempts), max(r.Rounds, e.Letter.Inherited.Rounds)}
		}
	}
	return r
}
