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
	} {
		if got, err := timetext.ParseTime(text, now); err != nil || !got.Equal(now.AddDate(0, 0, -7)) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, words := range map[string]string{
		"2027-01-02": "2027-01-02T00:00:00Z", "2027-01-02 03:04": "a zone", "2027-01-02  03:04": "not a time", "01/02/2027": "not a time",
		"2027-02-30T00:00Z": "not a real date", "0": "not a time", "1798859040": "not a time", "+1h": "not a time",
	} {
		if got, err := timetext.ParseTime(text, now); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
