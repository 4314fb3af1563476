package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A browser names its zone, which a bare container would not know.
)

// ErrAmbiguous marks a time that could mean two moments.
var ErrAmbiguous = errors.New("could mean two times")

// ReadClock rewrites a time as a person types it, on the clock that now is in, as one that ParseTime reads the same
// anywhere. A day without a time of day is its start or, for until, its end.
func ReadClock(text string, now time.Time, until bool) (string, error) {
	if _, err := ParseTime(text, now); err == nil {
		return strings.TrimSpace(text), nil
	}
	clean := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(text, ", ", " "))), " ")
	if parts := regexp.MustCompile(`^(?:last )?(\d*) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?: ago)?$`).FindStringSubmatch(clean); parts != nil {
		if n, _ := strconv.Atoi(parts[1]); n > 0 || strings.HasPrefix(clean, "last ") { // "last hour" has no number.
			if n = max(n, 1); parts[2][0] == 'w' {
				return fmt.Sprint(7*n, "d"), nil
			}
			return fmt.Sprint(n, parts[2][:1]), nil
		}
	}
	clean = strings.TrimSpace(regexp.MustCompile(`(\d)t(\d)`).ReplaceAllString(clean, "$1 $2"))
	if bare := regexp.MustCompile(` ?(utc|gmt|z)$`).ReplaceAllString(clean, ""); bare != clean {
		clean, now = bare, now.UTC()
	}
	parts := regexp.MustCompile(`^(.*?)(?: at)?(?:(?:^| )(\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?|\d\d? ?[ap]m))?$`).FindStringSubmatch(clean)
	date, err := readDay(parts[1], now)
	clock, known := readTimeOfDay(parts[2])
	if errors.Is(err, ErrAmbiguous) {
		return "", fmt.Errorf("%.60q %w", text, err)
	} else if err != nil || !known || clean == "" {
		return "", fmt.Errorf("%.60q is not a time; write one like 15m, 14:30, yesterday 9am, 2 Jan or 2027-01-02 14:30", text)
	}
	if parts[2] == "" && until {
		clock = clock.Add(day - time.Microsecond)
	}
	on := func(days int) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day()+days, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
	}
	at := on(0)
	if parts[1] == "" && at.After(now) {
		at = on(-1) // At 03:00, 23:30 is last night's.
	}
	for _, shift := range []time.Duration{-time.Hour, -time.Hour / 2, time.Hour / 2, time.Hour} {
		if other := at.Add(shift); parts[2] != "" && other.Format(time.DateTime) == at.Format(time.DateTime) {
			return "", fmt.Errorf("%.60q %w, because the clocks went back; write %s or %s", text, ErrAmbiguous, at.Format(time.RFC3339), other.Format(time.RFC3339))
		}
	}
	return at.Format(time.RFC3339Nano), nil
}

func readTimeOfDay(text string) (time.Time, bool) {
	for _, layout := range []string{"", "15:04", "15:04:05", "3pm", "3:04pm", "3:04:05pm"} {
		if clock, err := time.Parse(layout, strings.ReplaceAll(text, " ", "")); err == nil {
			return clock, true
		}
	}
	return time.Time{}, false
}

// readDay gives the latest day that fits, up to today.
func readDay(text string, now time.Time) (time.Time, error) {
	switch text {
	case "", "today":
		return now, nil
	case "yesterday":
		return now.AddDate(0, 0, -1), nil
	}
	for back := range 7 {
		if date := now.AddDate(0, 0, -back); len(text) >= len("mon") && strings.HasPrefix(strings.ToLower(date.Weekday().String()), text) {
			return date, nil
		}
	}
	var dates []time.Time
	for _, layout := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2.1.2006", "2/1/2006", "1/2/2006"} {
		date, err := time.Parse(layout, text)
		for year := now.Year(); year >= now.Year()-1 && (err != nil || year < now.Year() && date.Format(time.DateOnly) > now.Format(time.DateOnly)); year-- {
			if date, err = time.Parse(layout, fmt.Sprint(text, layout[max(len(layout)-5, 0):][:1], year)); err != nil {
				break
			} else if date.Format(time.DateOnly) > now.Format(time.DateOnly) {
				err = errors.New("later than today")
			}
		}
		if err == nil && (len(dates) == 0 || !dates[0].Equal(date)) {
			dates = append(dates, date)
		}
	}
	switch len(dates) {
	case 0:
		return time.Time{}, errors.New("not a day")
	case 1:
		return dates[0], nil
	}
	return time.Time{}, fmt.Errorf("%w; write %s or %s", ErrAmbiguous, dates[0].Format("2 Jan 2006"), dates[1].Format("2 Jan 2006"))
}
