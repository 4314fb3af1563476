// Package timetext reads times and lengths of time, for every flag, file, parameter and form. There is one grammar:
// the functions differ only in what they do about a time that depends on where, or when, it is read.
package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var errAmbiguous = errors.New("could mean two times")

// ErrNotATime marks text that does not have the form of a time.
var ErrNotATime = errors.New("is not a time")

// zoneNames are common abbreviations. Several stand for more than one zone, so only an offset beside one is believed.
const zoneNames = `utc|gmt|[cemp][sd]t|[cew]es?t|a[cew][sd]t|nz[sd]t|[abhijk]st|msk|sgt|hkt|brt|sast`

// ReadClock reads a time on the clock that now is in, and rewrites it as one that ParseTime reads the same anywhere.
// A time ago stays as it is. A day without a time of day is its start or, for until, its end.
func ReadClock(text string, now time.Time, until bool) (string, error) {
	if _, ok := readAgo(text); ok {
		return oneLine(text), nil
	}
	at, _, err := readMoment(text, now, until)
	if err != nil {
		return "", suggest(err, "15m, 14:30, yesterday 9am, 2 Jan or 2027-01-02 14:30")
	} else if _, offset := at.Zone(); offset%60 != 0 {
		at = at.UTC() // RFC 3339 cannot write the offsets that zones had before standard time.
	}
	return at.Format(time.RFC3339Nano), nil
}

// ParseTime reads a time with a zone, such as 2027-01-02T03:04:05Z, or a time ago, such as 15m or 2 days ago.
// It refuses a time with no zone, which would be a guess. A day alone is its start or, for until, its end.
func ParseTime(text string, now time.Time, until bool) (time.Time, error) {
	if ago, ok := readAgo(text); ok {
		return now.Add(-ago), nil
	}
	at, err := readZoned(text, now, until)
	return at, suggest(err, "2027-01-02T03:04:05Z, or a time ago, such as 15m or 7d")
}

// ParseExactTime is ParseTime for a file, whose times must not depend on when it is read.
func ParseExactTime(text string) (time.Time, error) {
	at, err := readZoned(text, time.Now(), false)
	if err == nil && !strings.Contains(text, at.Format("2006")) {
		err = fmt.Errorf("%.60q %w", text, ErrNotATime)
	}
	return at, suggest(err, "2027-01-02T03:04:05Z")
}

// IsPart reports whether a word looks like a time of day, a zone or a unit. After a time, such a word was meant as part of it.
func IsPart(word string) bool {
	return regexp.MustCompile(`(?i)^(?:\d\d?:\d.*|[+-]\d.*|\d*[ap]\.?m\.?|ago|noon|midnight|(?:utc|gmt)[+-].*|` + zoneNames +
		`|(?:africa|america|asia|atlantic|australia|europe|pacific)/.*)$`).MatchString(strings.TrimSpace(word))
}

func readZoned(text string, now time.Time, until bool) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil // Imports have millions of these.
	}
	at, zoned, err := readMoment(text, now.UTC(), until)
	if err == nil && !zoned {
		return time.Time{}, fmt.Errorf("%.60q needs a zone; for UTC write %s", text, at.Format(time.RFC3339Nano))
	}
	return at, err
}

// readAgo reads "now", or a length of time as in 15m, -15m, 15 minutes ago or last hour.
func readAgo(text string) (time.Duration, bool) {
	parts := regexp.MustCompile(`(?i)^(?:((?:just )?now)|(last |past )?-?(.*?)(?: ago)?)$`).FindStringSubmatch(oneLine(text))
	ago, err := ParseDuration(parts[3])
	if err != nil && parts[2] != "" && !strings.ContainsAny(parts[3], "0123456789") {
		ago, err = ParseDuration("1 " + parts[3])
	}
	// A bare 0 more likely means 1970 than now.
	return ago, parts[1] != "" || err == nil && parts[3] != "0"
}

func suggest(err error, examples string) error {
	if errors.Is(err, ErrNotATime) {
		return fmt.Errorf("%w; write one like %s", err, examples)
	}
	return err
}
