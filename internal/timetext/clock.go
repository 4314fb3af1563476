package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A browser names its zone, which a bare container would not know.
)

// readMoment reads a day, a time of day or both, and reports whether the text gave a zone. Without one, it is on the
// clock that now is in. A day alone is its start or, for until, its end.
func readMoment(text string, now time.Time, until bool) (at time.Time, zoned bool, err error) {
	clean := strings.TrimSuffix(oneLine(strings.ToLower(strings.ReplaceAll(text, ", ", " "))), " local")
	clean = regexp.MustCompile(`(\d)t(\d)`).ReplaceAllString(clean, "$1 $2")
	clean, zone := cutZone(clean)
	if zoned = zone != nil; zoned {
		now = now.In(zone)
	}
	parts := regexp.MustCompile(`^(.*?)(?: at)?(?:(?:^| )(\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?|\d\d? ?[ap]m))?$`).FindStringSubmatch(clean)
	date, err := readDay(parts[1], now)
	clock, known := readTimeOfDay(parts[2])
	switch {
	case errors.Is(err, errAmbiguous):
		return at, zoned, fmt.Errorf("%.60q %w", text, err)
	case err != nil && regexp.MustCompile(`^\d{4}-\d\d-\d\d$`).MatchString(parts[1]):
		return at, zoned, fmt.Errorf("%.60q is not a real date", text)
	case err != nil || !known || clean == "":
		return at, zoned, fmt.Errorf("%.60q %w", text, ErrNotATime)
	case parts[2] == "" && until:
		clock = clock.Add(day - time.Microsecond)
	}
	on := func(days int) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day()+days, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
	}
	if at = on(0); parts[1] == "" && at.After(now) {
		at = on(-1) // At 03:00, 23:30 is last night's.
	}
	switch {
	case at.Year() < 1:
		return at, zoned, fmt.Errorf("%.60q is not a real date", text)
	case parts[2] == "":
		return at, zoned, nil
	case at.Format(time.TimeOnly) != clock.Format(time.TimeOnly):
		return at, zoned, fmt.Errorf("%.60q did not happen on your clock, because the clocks went forward", text)
	}
	for _, shift := range []time.Duration{-time.Hour, -time.Hour / 2, time.Hour / 2, time.Hour} {
		if other := at.Add(shift); other.Format(time.DateTime) == at.Format(time.DateTime) {
			return at, zoned, fmt.Errorf("%.60q %w, because the clocks went back; write %s or %s", text, errAmbiguous, at.Format(time.RFC3339), other.Format(time.RFC3339))
		}
	}
	return at, zoned, nil
}

// cutZone takes UTC, or an offset such as +01, -0500 or GMT+5:30, off the end of a time. The zone is nil if there is neither.
func cutZone(text string) (string, *time.Location) {
	// A space before the offset is a plus that a query string lost.
	text = regexp.MustCompile(`(:\d\d(?:[.,]\d+)?) (\d\d:\d\d)$`).ReplaceAllString(text, "$1+$2")
	offset := regexp.MustCompile(`^(.*(?::\d\d(?:[.,]\d+)?|[ap]m)) ?(?:utc|gmt)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?(?: (?:` + zoneNames + `))?$`)
	if parts := offset.FindStringSubmatch(text); parts != nil {
		hours, _ := strconv.Atoi(parts[2] + parts[3]) // The pattern allows only digits.
		minutes, _ := strconv.Atoi(parts[2] + cmp.Or(parts[4], "0"))
		return parts[1], time.FixedZone("", (hours*60+minutes)*60)
	}
	if bare := regexp.MustCompile(` ?(utc|gmt|z)$`).ReplaceAllString(text, ""); bare != text {
		return bare, time.UTC
	}
	return text, nil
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
	return time.Time{}, fmt.Errorf("%w; write %s or %s", errAmbiguous, dates[0].Format("2 Jan 2006"), dates[1].Format("2 Jan 2006"))
}
