package timetext

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

// term is compiled once, because a configuration may have thousands of durations.
var term = regexp.MustCompile(`^(\d+\.?\d*|\.\d+|an? ) ?(\pL+)(?:,? and |, | )?`)

// ParseDuration reads a length of time that is not negative, such as 90s, 5 minutes, 1 h 30 min or 1.5 days.
func ParseDuration(text string) (time.Duration, error) {
	refused := func() error {
		return fmt.Errorf("%.60q is not a length of time, such as 90s, 5 minutes, 1 h 30 min or 7d", text)
	}
	rest := oneLine(text)
	if rest == "0" {
		return 0, nil
	}
	var total time.Duration
	for first := true; first || rest != ""; first = false {
		parts := term.FindStringSubmatch(rest)
		if parts == nil {
			return 0, refused()
		} else if parts[2] == "M" {
			return 0, fmt.Errorf("%.60q could mean minutes or months; write min, or a number of days", text)
		}
		amount := parts[1]
		if amount[0] == 'a' {
			amount = "1"
		}
		unit, multiple := unitNamed(strings.ToLower(parts[2]))
		length, err := time.ParseDuration(amount + unit)
		if multiple == 0 || err != nil || length > (math.MaxInt64-total)/time.Duration(multiple) {
			return 0, refused()
		}
		total, rest = total+length*time.Duration(multiple), rest[len(parts[0]):]
	}
	return total, nil
}

// unitNamed gives a unit as a multiple of one that Go knows. The multiple is zero for any other word.
func unitNamed(word string) (unit string, multiple int) {
	switch word {
	case "ns", "us", "µs", "μs", "ms", "s", "m", "h":
		return word, 1
	case "d":
		return "h", 24
	case "w":
		return "h", 7 * 24
	}
	switch strings.TrimSuffix(word, "s") {
	case "msec", "millisecond":
		return "ms", 1
	case "sec", "second":
		return "s", 1
	case "min", "minute":
		return "m", 1
	case "hr", "hour":
		return "h", 1
	case "day":
		return "h", 24
	case "wk", "week":
		return "h", 7 * 24
	}
	return "", 0
}

// oneLine makes each run of spaces, of whatever kind, one plain space.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
