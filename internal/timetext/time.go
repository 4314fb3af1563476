// Package timetext reads times and lengths of time, for every flag, file, parameter and form.
package timetext

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseTime reads a time with a zone, such as 2027-01-02T03:04:05Z, or a time
// ago, such as 15m or 7d. It refuses a time with no zone, which would be a guess.
func ParseTime(text string, now time.Time) (time.Time, error) {
	clean := strings.TrimSpace(text)
	if strings.EqualFold(clean, "now") {
		return now, nil
	}
	if ago, err := ParseDuration(strings.TrimSuffix(strings.TrimPrefix(clean, "-"), " ago")); err == nil {
		return now.Add(-ago), nil
	}
	at, err := ParseExactTime(text)
	if err != nil {
		return at, fmt.Errorf("%w, or give a time ago, such as 15m or 7d", err)
	}
	return at, nil
}

// ParseExactTime is ParseTime without times ago, which in a file would depend on when it is read.
func ParseExactTime(text string) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	parts := regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)?)? ?(Z|UTC|[+ -]\d\d:?\d\d)?$`).
		FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil || parts[2] == "" && parts[4] != "" {
		return time.Time{}, fmt.Errorf("%.60q is not a time; write one like 2027-01-02T03:04:05Z", text)
	}
	local := parts[1] + "T" + cmp.Or(parts[2], "00:00") + cmp.Or(parts[3], ":00")
	// A space before the offset is a plus that a query string lost.
	zone := strings.NewReplacer("UTC", "Z", " ", "+", ":", "").Replace(parts[4])
	if zone == "" {
		return time.Time{}, fmt.Errorf("%.60q needs a time of day and a zone; for UTC write %sZ", text, local)
	}
	at, err := time.Parse("2006-01-02T15:04:05Z0700", local+zone)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q is not a real date and time", text)
	}
	return at, nil
}

// ParseDuration reads a length of time that is not negative, such as 90s, 1h30m or 7d.
func ParseDuration(text string) (time.Duration, error) {
	clean := strings.TrimSpace(text)
	if digits, found := strings.CutSuffix(clean, "d"); found {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return time.Duration(days) * day, nil
		}
	}
	// Go reads a bare 0 as a duration, but as a time it more likely means 1970 than now.
	if duration, err := time.ParseDuration(clean); err == nil && duration >= 0 && clean != "0" && clean[0] != '+' {
		return duration, nil
	}
	return 0, fmt.Errorf("%.60q is not a length of time, such as 90s, 2h or 7d", text)
}
