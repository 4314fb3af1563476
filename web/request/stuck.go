package request

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/timetext"
)

// ThresholdNames lists the parameters that say when a message is stuck.
func ThresholdNames() []string { return []string{"undelivered", "unanswered", "deliveries"} }

// ParseThresholds reads them. One that is absent or blank is zero, for the configured one.
func ParseThresholds(query url.Values) (t stuck.Thresholds, err error) {
	for i, limit := range []*time.Duration{&t.Undelivered, &t.Unanswered} {
		name := ThresholdNames()[i]
		// The pages print "5 min", and people type that back.
		text := strings.NewReplacer(" ", "", "min", "m", "days", "d").Replace(strings.ToLower(query.Get(name)))
		if text == "" {
			continue
		}
		if *limit, err = timetext.ParseDuration(text); err != nil || *limit == 0 {
			return t, Invalid("%s: %.60q is not a length of time above zero, such as 90s or 2h", name, query.Get(name))
		}
	}
	if text := strings.TrimSpace(query.Get("deliveries")); text != "" {
		if t.Deliveries, err = strconv.Atoi(text); err != nil || t.Deliveries < 2 {
			return t, Invalid("deliveries: %.60q is not a whole number from 2 up", text)
		}
	}
	return t, nil
}
