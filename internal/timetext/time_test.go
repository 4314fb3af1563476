package timetext_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/timetext"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 1, 9, 3, 4, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-02T03:04:00Z", " 2027-01-02t03:04z ", "2027-01-02 03:04:00 UTC", "2027-01-02T05:04:00+02:00", "2027-01-02T05:04:00 02:00",
		"2027-01-01 22:04:00.000 -0500", "7d", "168h", "-7d", "7d ago",
		"2027-01-02 04:04:00.000000+01", "2027-01-02 04:04:00 +0100 CET", "2 Jan 2027 8:34 am GMT+5:30", "7 days ago", "last week", "6 days 24 h",
	} {
		if got, err := timetext.ParseTime(text, now, false); err != nil || !got.Equal(now.AddDate(0, 0, -7)) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, words := range map[string]string{
		"2027-01-02": "2027-01-02T00:00:00Z", "2027-01-02 03:04": "a zone", "yesterday": "a zone", "12:00": "a zone", "01/02/2027": "two times",
		"2027-02-30T00:00Z": "not a real date", "0": "not a time", "1798859040": "not a time", "+1h": "not a time",
		"2027-01-02 03:04 CST": "not a time", "2027-01-02 03:04+25": "not a time",
	} {
		if got, err := timetext.ParseTime(text, now, false); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestAFileTakesOnlyFixedTimes(t *testing.T) {
	for text, taken := range map[string]bool{"2027-01-01 10:40:00Z": true, "2027-01-01 10:40": false, "10:40 UTC": false, "yesterday UTC": false, "15m": false} {
		if _, err := timetext.ParseExactTime(text); (err == nil) != taken {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"5 minutes": 5 * time.Minute, " 5\u00a0MIN ": 5 * time.Minute, "1 h 30 min": 90 * time.Minute, "1h30m0s": 90 * time.Minute, "1.5 h": 90 * time.Minute,
		"1 hour, 30 minutes": 90 * time.Minute, "an hour and 30 mins": 90 * time.Minute, "2 days": 48 * time.Hour, "1d12h": 36 * time.Hour,
		"1w": 168 * time.Hour, "250 ms": 250 * time.Millisecond, "12 µs": 12 * time.Microsecond, "0": 0,
		"": refused, "5": refused, "-5m": refused, "1,5 h": refused, "1 h 30": refused, "6M": refused, "1 month": refused, "5 minutes or so": refused,
		"99999999 days": refused, "200y": refused, "15000w 15000w": refused,
	} {
		got, err := timetext.ParseDuration(text)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

// What a page has read, the API must read as the same moment, wherever it is.
func FuzzTimes(f *testing.F) {
	for _, text := range []string{"2026-12-24 14:30:00.123456+01", "yesterday 9pm", "1 h 30 min ago", "24 Dec", "1850-01-01 10:00", "12:00 utc"} {
		f.Add(text, false)
	}
	oslo, err := time.LoadLocation("Europe/Oslo")
	if err != nil {
		f.Fatal(err)
	}
	now := time.Date(2027, 1, 2, 3, 4, 0, 0, oslo)
	f.Fuzz(func(t *testing.T, text string, until bool) {
		if length, err := timetext.ParseDuration(text); err == nil {
			if again, err := timetext.ParseDuration(length.String()); err != nil || again != length {
				t.Errorf("%q is %v, which came back as %v, %v", text, length, again, err)
			}
		}
		fixed, err := timetext.ReadClock(text, now, until)
		if err != nil {
			return
		}
		at, err := timetext.ParseTime(fixed, now.UTC(), until)
		if direct, refused := timetext.ParseTime(text, now, until); err != nil || refused == nil && !direct.Equal(at) {
			t.Errorf("%q became %q, which is %v, %v; read directly it is %v", text, fixed, at, err, direct)
		}
	})
}
