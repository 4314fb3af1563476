package ledger

import (
	"encoding/json"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// Tally is what happened in a stretch of time. The zero Tally is empty.
type Tally struct {
	// Events counts events by their Kind.
	Events [message.KindLimit]int64
	// Rated counts the publishes that asked for a confirm and have an outcome, unrouted ones left out.
	// Confirmed counts those of them that were acked and not returned.
	Rated, Confirmed int64
	// Compensations counts the re-sends and replays that have an outcome, and Compensated those that succeeded.
	Compensations, Compensated int64
	// Deaths counts the times that a leg became dead.
	Deaths int64
	// ConfirmLatency runs from a send to its ack, and ConsumeLatency from the first send to a consumer's ack.
	// CompensationLatency runs from the first send, or else the death, to the compensation that succeeded.
	ConfirmLatency, ConsumeLatency, CompensationLatency Histogram
}

// Add adds another tally to t.
func (t *Tally) Add(other *Tally) {
	for kind, n := range other.Events {
		t.Events[kind] += n
	}
	t.Rated += other.Rated
	t.Confirmed += other.Confirmed
	t.Compensations += other.Compensations
	t.Compensated += other.Compensated
	t.Deaths += other.Deaths
	t.ConfirmLatency.Add(&other.ConfirmLatency)
	t.ConsumeLatency.Add(&other.ConsumeLatency)
	t.CompensationLatency.Add(&other.CompensationLatency)
}

// Histogram holds durations. Its count and sum are exact.
type Histogram struct {
	Count int64
	// Micros is their sum in microseconds.
	Micros int64
	bins   map[int]int64
}

type plainHistogram struct {
	Count, Micros int64         `json:",omitempty"`
	Bins          map[int]int64 `json:",omitempty"`
}

// MarshalJSON is for the way to another node.
func (h *Histogram) MarshalJSON() ([]byte, error) {
	return json.Marshal(plainHistogram{h.Count, h.Micros, h.bins})
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var plain plainHistogram
	err := json.Unmarshal(data, &plain)
	*h = Histogram{plain.Count, plain.Micros, plain.Bins}
	return err
}

// binsPerOctave keeps a bin's middle within about 3% of all that it holds. It is part of the ledger's format.
const (
	binBits       = 4
	binsPerOctave = 1 << binBits
)

func binOf(micros int64) int {
	shift := max(bits.Len64(uint64(micros))-binBits-1, 0)
	return shift*binsPerOctave + int(micros>>shift)
}

func middleOf(bin int) time.Duration {
	shift := max(bin/binsPerOctave-1, 0)
	lowest := int64(bin-shift*binsPerOctave) << shift
	return time.Duration(lowest+1<<shift/2) * time.Microsecond
}

// Add adds another histogram to h.
func (h *Histogram) Add(other *Histogram) {
	h.Micros += other.Micros
	for bin, n := range other.bins {
		h.addBin(bin, n)
	}
}

func (h *Histogram) addBin(bin int, n int64) {
	if h.bins == nil {
		h.bins = map[int]int64{}
	}
	h.bins[bin] += n
	h.Count += n
}

// Mean is exact. It reports false for an empty histogram.
func (h *Histogram) Mean() (time.Duration, bool) {
	if h.Count <= 0 {
		return 0, false
	}
	return time.Duration(h.Micros/h.Count) * time.Microsecond, true
}

// Quantile is the nearest-rank quantile, to within about 3%. It reports false for an empty histogram.
func (h *Histogram) Quantile(q float64) (time.Duration, bool) {
	if h.Count == 1 {
		return h.Mean()
	}
	rank := max(int64(math.Ceil(q*float64(h.Count))), 1)
	for _, bin := range slices.Sorted(maps.Keys(h.bins)) {
		if rank -= h.bins[bin]; rank <= 0 {
			return middleOf(bin), true
		}
	}
	return 0, false
}

// counter numbers a Tally's fields as they are stored. Those below KindLimit count events. Append only.
type counter uint16

const (
	countRated counter = 32 + iota
	countConfirmed
	countCompensations
	countCompensated
	countDeaths
	// countDamaged counts the rows whose figures a rollup has lost.
	countDamaged

	// A histogram is its sum, followed by its bins.
	histogramSpan       counter = 1 << 10
	confirmLatency              = 1 * histogramSpan
	consumeLatency              = 2 * histogramSpan
	compensationLatency         = 3 * histogramSpan
)

// counters is a sparse Tally, or a change to one.
type counters map[counter]int64

func (c counters) add(other counters) {
	for counter, n := range other {
		c[counter] += n
	}
}

func (c counters) observe(histogram counter, from, to message.Instant, sign int64) {
	micros := max(int64(to-from), 0)
	c[histogram] += sign * micros
	c[histogram+1+counter(binOf(micros))] += sign
}

func (t *Tally) addCounter(c counter, n int64) {
	var histogram *Histogram
	switch c - c%histogramSpan {
	case confirmLatency:
		histogram = &t.ConfirmLatency
	case consumeLatency:
		histogram = &t.ConsumeLatency
	case compensationLatency:
		histogram = &t.CompensationLatency
	default:
	}
	switch {
	case histogram != nil && c%histogramSpan == 0:
		histogram.Micros += n
	case histogram != nil:
		histogram.addBin(int(c%histogramSpan)-1, n)
	case c < counter(message.KindLimit):
		t.Events[c] += n
	case c == countRated:
		t.Rated += n
	case c == countConfirmed:
		t.Confirmed += n
	case c == countCompensations:
		t.Compensations += n
	case c == countCompensated:
		t.Compensated += n
	case c == countDeaths:
		t.Deaths += n
	}
}
