package wire

import "fmt"

// The headers of a Spring AMQP batch.
const (
	BatchFormatHeader = "springBatchFormat" // holds BatchFormat
	BatchSizeHeader   = "amqp_batchSize"    // holds the number of messages
	BatchFormat       = "lengthHeader4"
)

const (
	// BatchOverhead is what a batch adds to each message's body.
	BatchOverhead = 4
	// MaxBatch is the most messages that SplitBatch takes from one batch.
	MaxBatch = 100_000
)

// AppendBatch adds one message's body to the body of a batch.
func AppendBatch(batch, body []byte) []byte { return appendLong(batch, body) }

// SplitBatch returns the bodies in a batch, as parts of it. A batch holds at least one.
func SplitBatch(batch []byte) ([][]byte, error) {
	var bodies [][]byte
	for c := (cursor[[]byte]{rest: batch}); len(c.rest) > 0 || bodies == nil; {
		body := c.long()
		if c.failed {
			return nil, fmt.Errorf("%w batch: message %d is cut short", ErrMalformed, len(bodies)+1)
		}
		if len(bodies) == MaxBatch {
			return nil, fmt.Errorf("the batch holds more than %d messages", MaxBatch)
		}
		// Capped, so that appending to one body cannot overwrite the next.
		bodies = append(bodies, body[:len(body):len(body)])
	}
	return bodies, nil
}
