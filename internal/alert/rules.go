package alert

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// Name names an alert. Names are stored, and are part of the API and of flags.
type Name string

// The alerts.
const (
	BrokerUnreachable   Name = "broker-unreachable"
	BrokerBlocked       Name = "broker-blocked"
	LedgerFailing       Name = "ledger-failing"
	LedgerDamaged       Name = "ledger-damaged"
	LedgerSize          Name = "ledger-size"
	FailuresRemoved     Name = "failures-removed"
	Gaps                Name = "gaps"
	BackupAge           Name = "backup-age"
	ConfirmRate         Name = "confirm-rate"
	CompensationLatency Name = "compensation-latency"
	CompensationSuccess Name = "compensation-success"
	DeadCount           Name = "dead-count"
	DeadAge             Name = "dead-age"
	NewGroups           Name = "new-groups"
	Stuck               Name = "stuck"
	QueueDown           Name = "queue-down"
	Untracked           Name = "untracked"
	Capture             Name = "capture"
	JobPaused           Name = "job-paused"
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
	// Condition is for an alert that has no thresholds. Its figure is the rank of its level.
	Condition Unit = "condition"
)

// Rule is an alert with its thresholds.
type Rule struct {
	Name Name
	// Measures says what the figure is, and Path is the page that shows what is behind it.
	Title, Measures, Path string
	Unit                  Unit
	Warning, Critical     float64
	Off                   bool
	// PerPlace means that it is judged for each queue or exchange, and not once for all.
	PerPlace bool
	// settles means that it fires only if several checks in a row agree, since a restart or a reconnect can look like it.
	settles bool
}

// Rules lists the alerts with their default thresholds. backupEvery is zero if no backups are scheduled.
func Rules(backupEvery time.Duration) []Rule {
	hour, backup := time.Hour.Seconds(), backupEvery.Seconds()
	figure := func(name Name, title, measures, path string, unit Unit, warning, critical float64) Rule {
		return Rule{Name: name, Title: title, Measures: measures, Path: path, Unit: unit, Warning: warning, Critical: critical}
	}
	condition := func(name Name, title, measures, path string) Rule {
		return figure(name, title, measures, path, Condition, 1, 2)
	}
	placed := []Rule{
		figure(ConfirmRate, "Confirm rate", "of an exchange over the last 5 minutes, given 20 publishes", "/", Ratio, 0.99, 0.95),
		figure(CompensationLatency, "Compensation latency", "time until a re-send or replay succeeds; 95th percentile over 15 minutes", "/?range=1h", Seconds, 3*hour, 24*hour),
		figure(CompensationSuccess, "Compensation success", "over the last 15 minutes, given 10 re-sends or replays", "/?range=1h", Ratio, 0.9, 0.5),
		figure(DeadCount, "Dead messages", "those that are dead now", "/dead", Count, 1, 100),
		figure(DeadAge, "Oldest dead message", "how long it has been dead", "/dead", Seconds, hour, 24*hour),
		figure(NewGroups, "New failure groups", "those whose first death was in the last 15 minutes", "/dead", Count, 1, 5),
		figure(Stuck, "Stuck messages", "undelivered, unanswered or looping", "/stuck", Count, 1, 100),
		condition(QueueDown, "Queue down", "the broker reports it as down, or without a quorum", "/queues"),
		condition(Untracked, "Traffic not tracked", "a client that used the tap now goes round it", "/queues"),
		condition(Capture, "Capture", "refused, halted or waiting for its queue", "/capture"),
		condition(JobPaused, "Replay paused", "its canary has paused it", "/jobs"),
	}
	for i := range placed {
		placed[i].PerPlace = true
	}
	rules := append(slices.Clone(placed),
		condition(BrokerUnreachable, "Broker unreachable", "it does not answer, or refuses Tracker's login", "/"),
		condition(BrokerBlocked, "Broker blocking publishers", "it has a memory or disk alarm", "/"),
		condition(LedgerFailing, "Ledger failing", "it cannot write, or cannot be read", "/"),
		figure(LedgerDamaged, "Damage in the ledger", "damaged places that nobody has accepted", "/", Count, 1, 1),
		figure(LedgerSize, "Ledger over its size", "the MiB by which it is over its limit", "/", Count, 1, 1024),
		figure(FailuresRemoved, "Failures removed for size", "1 if the size limit has removed any in the last hour", "/audit", Count, 1, 1),
		figure(Gaps, "Gaps in the record", "in the last 15 minutes, not counting a single server's restarts", "/", Count, 1, 3),
		figure(BackupAge, "Last backup", "its age, if backups are scheduled", "/audit", Seconds, 2*backup, 4*backup),
	)
	for i := range rules {
		r := &rules[i]
		r.Off, r.settles = r.Name == BackupAge && backup == 0, r.Name == Stuck || r.Unit == Condition && r.Name != JobPaused
	}
	return rules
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

// Condition says when a level is reached: "below 99%" or "100 or more". It is empty for a rule without thresholds.
func (r *Rule) Condition(level Level) string {
	switch r.Unit {
	case Condition:
		return ""
	case Ratio:
		return "below " + r.Unit.Format(r.Threshold(level))
	default:
		return r.Unit.Format(r.Threshold(level)) + " or more"
	}
}

func (r *Rule) levelOf(value *float64) Level {
	for _, level := range []Level{Critical, Warning} {
		if value != nil && !r.Off && (*value < r.Threshold(level)) == (r.Unit == Ratio) {
			return level
		}
	}
	return OK
}

// figure is a reading in a few words.
func (r *Rule) figure(of *reading) string {
	switch {
	case of.note != "":
		return of.note
	case of.value == nil:
		return "nothing to measure"
	case r.Unit != Condition:
		return r.Unit.Format(*of.value)
	case *of.value == 0:
		return "no"
	default:
		return "yes"
	}
}

// summary is a sentence on a figure, in Tracker's own words alone.
func (r *Rule) summary(figure string, level Level) string {
	switch {
	case r.Off:
		return r.Title + ": the alert is off"
	case level == OK:
		return r.Title + ": " + figure
	case figure == "yes":
		return fmt.Sprintf("%s (%s)", r.Title, level)
	case r.Unit == Condition:
		return fmt.Sprintf("%s: %s (%s)", r.Title, figure, level)
	default:
		return fmt.Sprintf("%s: %s (%s: %s)", r.Title, figure, level, r.Condition(level))
	}
}
