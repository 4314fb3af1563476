package api

import (
	"bytes"

	"github.com/tracker/tracker/internal/refusal"
)

// maxValues bounds the members and elements in one JSON text. Decoded, each takes far more memory than its few bytes.
const maxValues = 400_000

// checkValues refuses a JSON text that has too many values.
func checkValues(text []byte) error {
	// Telling which marks are inside strings is slow, and matters only if there are too many in all.
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= maxValues {
		return nil
	}
	_, err := new(valueLimit).Write(text)
	return err
}

// valueLimit is written JSON as it arrives, and fails once it has seen too many values.
// Each value follows a comma or an opening bracket that is outside any string.
type valueLimit struct {
	values            int
	inString, escaped bool
}

func (l *valueLimit) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case l.escaped:
			l.escaped = false
		case b == '"':
			l.inString = !l.inString
		case b == '\\':
			l.escaped = true
		case !l.inString && (b == ',' || b == '[' || b == '{'):
			l.values++
		}
	}
	if l.values > maxValues {
		return 0, refusal.New(refusal.TooLarge, "the JSON has more than the limit of %d values; send less at once", maxValues)
	}
	return len(data), nil
}
