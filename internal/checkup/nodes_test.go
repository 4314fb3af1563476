package checkup

import (
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

func TestAFindingIsFixedOnlyByLaterTrafficOnAnyNode(t *testing.T) {
	// traffic is one message a second, of which the first few have the fault.
	traffic := func(from, to, faulty int) *usage {
		u := &usage{}
		for second := from; second < to; second++ {
			at := message.Instant(1).Add(time.Duration(second) * time.Second)
			u.Seen.add(message.ID{}, at)
			u.note(second-from < faulty, NoConfirms, message.ID{}, at)
		}
		return u
	}
	for name, c := range map[string]struct {
		a, b  *usage
		count int64
		fixed bool
	}{
		"both go on":                     {traffic(0, 100, 100), traffic(0, 100, 100), 200, false},
		"one replica has the fault":      {traffic(0, 100, 100), traffic(0, 110, 0), 100, false},
		"mended on one node alone":       {traffic(0, 100, 10), traffic(0, 100, 100), 110, false},
		"mended, and moved to the other": {traffic(0, 10, 10), traffic(20, 30, 0), 10, true},
		"mended long ago":                {traffic(0, 10, 10), traffic(0, 200, 0), 10, true},
	} {
		messages := c.a.Seen.N + c.b.Seen.N
		c.a.join(c.b)
		if _, fixed := c.a.clean(&c.a.Findings[0]); fixed != c.fixed || c.a.Findings[0].N != c.count || c.a.Seen.N != messages {
			t.Errorf("%s: %d of %d messages, and fixed is %t", name, c.a.Findings[0].N, c.a.Seen.N, fixed)
		}
	}
}
