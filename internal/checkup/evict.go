package checkup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// failureWeight is how many ordinary messages a failed one is worth.
const failureWeight = 1000

// worth is high for a use that is busy or failing, and falls while it is quiet.
func (u *usage) worth(now message.Instant) float64 {
	weight, last := u.Seen.N, u.Seen.Last
	for _, f := range u.Findings {
		if last = max(last, f.Last); slices.Contains([]Check{Unroutable, FailedPublishes, Duplicates, RequeueLoop, DoubleAck}, f.Check) {
			weight += failureWeight * f.N
		}
	}
	return float64(weight) / (max(now.Sub(last), 0) + time.Minute).Seconds()
}

// evict drops the tenth of the uses that matter least. The lock must be held.
func (c *Checkup) evict(now message.Instant) {
	type ranked struct {
		*usage
		worth float64
	}
	all := make([]ranked, 0, len(c.usages))
	for u := range maps.Values(c.usages) {
		all = append(all, ranked{u, u.worth(now)})
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.worth, b.worth) })
	lostFindings := map[usageKey]bool{}
	for i, u := range all {
		route := u.usageKey
		if route.Client, route.Addressed = "", ""; i < len(all)/10 {
			lostFindings[route] = lostFindings[route] || len(u.Findings) > 0 || u.Partial
			delete(c.usages, u.usageKey)
		} else if lostFindings[route] {
			u.Partial = true
		}
	}
	c.fullAt = now
}
