package alert

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Name names an alert. Names are stored, and are part of the API and of flags.
type Name string

// The alerts.
const (
	ConfirmRate         Name = "confirm-rate"
	CompensationLatency Name = "compensation-latency"
	CompensationSuccess Name = "compensation-success"
	DeadCount           Name = "dead-count"
	DeadAge             Name = "dead-age"
	NewGroups           Name = "new-groups"
	Stuck               Name = "stuck"
	Gaps                Name = "gaps"
	BackupAge           Name = "backup-age"
	LedgerDamaged       Name = "ledger-damaged"
	LedgerSize          Name = "ledger-size"
	FailuresRemoved     Name = "failures-removed"
)

// Level is how bad an alert is.
type Level string

// The levels.
const (
	OK       Level = "ok"
	Warning  Level = "warning"
	Critical Level = "critical"
)

// Rank is 0 for OK, 1 for Warning and 2 for Critical.
func (l Level) Rank() int { return max(slices.Index([]Level{OK, Warning, Critical}, l), 0) }

// Unit is what an alert's figure is measured in.
type Unit string

// The units. A ratio fires below its thresholds, and the others at or above theirs.
const (
	Ratio   Unit = "ratio"
	Seconds Unit = "seconds"
	Count   Unit = "count"
)

// Rule is an alert with its thresholds.
type Rule struct {
	Name Name
	// Measures says what the figure is, and Path is the page that shows what is behind it.
	Title, Measures, Path string
	Unit                  Unit
	Warning, Critical     float64
	Off                   bool
}

// Rules lists the alerts with their default thresholds. backupEvery is zero if no backups are scheduled.
func Rules(backupEvery time.Duration) []Rule {
	hour, backup := time.Hour.Seconds(), backupEvery.Seconds()
	return []Rule{
		{ConfirmRate, "Confirm rate", "over the last 5 minutes, given 20 publishes", "/", Ratio, 0.99, 0.95, false},
		{CompensationLatency, "Compensation latency", "time until a re-send or replay succeeds; 95th percentile over 15 minutes", "/?range=1h", Seconds, 3 * hour, 24 * hour, false},
		{CompensationSuccess, "Compensation success", "over the last 15 minutes, given 10 re-sends or replays", "/?range=1h", Ratio, 0.9, 0.5, false},
		{DeadCount, "Dead messages", "those that are dead now", "/dead", Count, 1, 100, false},
		{DeadAge, "Oldest dead message", "how long it has been dead", "/dead", Seconds, hour, 24 * hour, false},
		{NewGroups, "New failure groups", "those whose first death was in the last 15 minutes", "/dead", Count, 1, 5, false},
		{Stuck, "Stuck messages", "undelivered, unanswered or looping", "/stuck", Count, 1, 100, false},
		{Gaps, "Gaps in the record", "in the last 15 minutes", "/", Count, 1, 3, false},
		{BackupAge, "Last backup", "its age, if backups are scheduled", "/audit", Seconds, 2 * backup, 4 * backup, backup == 0},
		{LedgerDamaged, "Damage in the ledger", "damaged places that nobody has accepted", "/", Count, 1, 1, false},
		{LedgerSize, "Ledger over its size", "the MiB by which it is over its limit", "/", Count, 1, 1024, false},
		{FailuresRemoved, "Failures removed for size", "1 if the size limit has removed any in the last hour", "/audit", Count, 1, 1, false},
	}
}

// Configure changes rules by settings such as "dead-count=10:500", "confirm-rate=99.9%:99%" and "gaps=off".
func Configure(rules []Rule, settings []string, parseDuration func(string) (time.Duration, error)) error {
	var names []string
	for _, rule := range rules {
		names = append(names, string(rule.Name))
	}
	set := map[int]bool{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(strings.ToLower(setting), "=")
		i := slices.Index(names, strings.TrimSpace(name))
		if i < 0 {
			return fmt.Errorf("%.60q is not an alert; use one of %s", name, strings.Join(names, ", "))
		} else if set[i] {
			return fmt.Errorf("the alert %s is set twice", names[i])
		}
		set[i] = true
		if err := rules[i].set(strings.TrimSpace(value), parseDuration); err != nil {
			return fmt.Errorf("the alert %s: %w", names[i], err)
		}
	}
	return nil
}

func (r *Rule) set(value string, parseDuration func(string) (time.Duration, error)) (err error) {
	if r.Off = value == "off"; r.Off {
		return nil
	}
	warning, critical, both := strings.Cut(value, ":")
	if !both {
		example := map[Unit]string{Ratio: "99%:95%", Seconds: "1h:24h", Count: "1:100"}[r.Unit]
		return fmt.Errorf("give a warning and a critical threshold, as in %s=%s, or off", r.Name, example)
	}
	if r.Warning, err = r.Unit.parse(strings.TrimSpace(warning), parseDuration); err != nil {
		return err
	}
	if r.Critical, err = r.Unit.parse(strings.TrimSpace(critical), parseDuration); err != nil {
		return err
	}
	if r.Unit == Ratio && r.Critical > r.Warning || r.Unit != Ratio && r.Critical < r.Warning {
		return fmt.Errorf("the warning threshold comes first, and %s is worse than %s", r.Unit.Format(r.Warning), r.Unit.Format(r.Critical))
	}
	return nil
}

func (u Unit) parse(text string, parseDuration func(string) (time.Duration, error)) (float64, error) {
	switch u {
	case Ratio:
		// Without its sign, 1 could mean 1% or 100%.
		digits, signed := strings.CutSuffix(text, "%")
		if percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); signed && err == nil && percent >= 0 && percent <= 100 {
			return math.Round(percent*1e6) / 1e8, nil
		}
		return 0, fmt.Errorf("%.60q is not a percentage from 0%% to 100%%, with its sign", text)
	case Seconds:
		if duration, err := parseDuration(text); err == nil && duration > 0 {
			return duration.Seconds(), nil
		}
		return 0, fmt.Errorf("%.60q is not a length of time above zero, such as 90s, 2h or 7d", text)
	default:
		if count, err := strconv.ParseUint(text, 10, 53); err == nil && count > 0 {
			return float64(count), nil
		}
		return 0, fmt.Errorf("%.60q is not a whole number above zero", text)
	}
}

// Format writes a figure for people. It rounds down, so that a figure never seems to be on the other side of its threshold.
func (u Unit) Format(value float64) string {
	if u == Ratio {
		return humanize.FtoaWithDigits(value*100, 3) + "%"
	}
	if u == Count {
		return humanize.Comma(int64(value))
	}
	for _, unit := range []struct {
		seconds, from float64
		name          string
	}{{86400, 2, " days"}, {3600, 1, " h"}, {60, 1, " min"}} {
		if value >= unit.seconds*unit.from {
			return humanize.FtoaWithDigits(value/unit.seconds, 1) + unit.name
		}
	}
	return humanize.FtoaWithDigits(value, 3) + " s"
}

// Threshold is the threshold of Warning or Critical.
func (r *Rule) Threshold(level Level) float64 {
	if level == Critical {
		return r.Critical
	}
	return r.Warning
}

// Condition says when a level is reached: "below 99%" or "100 or more".
func (r *Rule) Condition(level Level) string {
	if r.Unit == Ratio {
		return "below " + r.Unit.Format(r.Threshold(level))
	}
	return r.Unit.Format(r.Threshold(level)) + " or more"
}

func (r *Rule) levelOf(value *float64) Level {
	for _, level := range []Level{Critical, Warning} {
		if value != nil && !r.Off && (*value < r.Threshold(level)) == (r.Unit == Ratio) {
			return level
		}
	}
	return OK
}

// Summary is a sentence on a figure, in Tracker's own words alone.
func (r *Rule) Summary(value *float64) string {
	switch level := r.levelOf(value); {
	case r.Off:
		return r.Title + ": the alert is off"
	case value == nil:
		return r.Title + ": no data"
	case level == OK:
		return r.Title + ": " + r.Unit.Format(*value)
	default:
		return fmt.Sprintf("%s: %s (%s: %s)", r.Title, r.Unit.Format(*value), level, r.Condition(level))
	}
}
