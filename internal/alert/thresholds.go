package alert

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/timetext"
)

// Thresholds are settings for one queue or exchange: for each alert, WARNING:CRITICAL or off.
type Thresholds map[Name]string

// Check refuses a setting that is wrong, or is for an alert that is not about a queue.
func (t Thresholds) Check() error {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		settings = append(settings, string(name)+"="+t[name])
	}
	rules := Rules(0)
	if err := Configure(rules, settings); err != nil {
		return err
	}
	for _, rule := range rules {
		if _, set := t.setting(rule.Name); set && !rule.PerPlace {
			return fmt.Errorf("the alert %s is not about a queue; set it under the top-level key alert", rule.Name)
		}
	}
	return nil
}

func (t Thresholds) setting(name Name) (string, bool) {
	for key, value := range t {
		if strings.EqualFold(strings.TrimSpace(string(key)), string(name)) {
			return strings.ToLower(strings.TrimSpace(value)), true
		}
	}
	return "", false
}

// TurnsOff reports whether the settings turn an alert off.
func (t Thresholds) TurnsOff(name Name) bool {
	value, _ := t.setting(name)
	return value == "off"
}

// with is the rule as checked settings change it.
func (r *Rule) with(t Thresholds) *Rule {
	value, set := t.setting(r.Name)
	if !set {
		return r
	}
	changed := *r
	_ = changed.set(value) // Check has refused what would fail.
	return &changed
}

// Configure changes rules by settings such as "dead-count=10:500", "confirm-rate=99.9%:99%" and "gaps=off".
func Configure(rules []Rule, settings []string) error {
	set := map[int]bool{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(strings.ToLower(setting), "=")
		i := slices.IndexFunc(rules, func(r Rule) bool { return string(r.Name) == strings.TrimSpace(name) })
		if i < 0 {
			return unknownAlert(rules, name)
		} else if set[i] {
			return fmt.Errorf("the alert %s is set twice", rules[i].Name)
		}
		set[i] = true
		if err := rules[i].set(strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("the alert %s: %w", rules[i].Name, err)
		}
	}
	return nil
}

func unknownAlert(rules []Rule, name string) error {
	var names []string
	for _, rule := range rules {
		names = append(names, string(rule.Name))
	}
	return fmt.Errorf("%.60q is not an alert; use one of %s", name, strings.Join(names, ", "))
}

func (r *Rule) set(value string) (err error) {
	if r.Off = value == "off"; r.Off {
		return nil
	}
	if r.Unit == Condition && value == "on" {
		return nil
	} else if r.Unit == Condition {
		return errors.New("it has no thresholds; give on or off")
	}
	warning, critical, both := strings.Cut(value, ":")
	if !both {
		example := map[Unit]string{Ratio: "99%:95%", Seconds: "1h:24h", Count: "1:100"}[r.Unit]
		return fmt.Errorf("give a warning and a critical threshold, as in %s=%s, or off", r.Name, example)
	}
	if r.Warning, err = r.Unit.parse(strings.TrimSpace(warning)); err != nil {
		return err
	}
	if r.Critical, err = r.Unit.parse(strings.TrimSpace(critical)); err != nil {
		return err
	}
	if r.Unit == Ratio && r.Critical > r.Warning || r.Unit != Ratio && r.Critical < r.Warning {
		return fmt.Errorf("the warning threshold comes first, and %s is worse than %s", r.Unit.Format(r.Warning), r.Unit.Format(r.Critical))
	}
	return nil
}

func (u Unit) parse(text string) (float64, error) {
	switch u {
	case Ratio:
		// Without its sign, 1 could mean 1% or 100%.
		digits, signed := strings.CutSuffix(text, "%")
		if percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); signed && err == nil && percent >= 0 && percent <= 100 {
			return math.Round(percent*1e6) / 1e8, nil
		}
		return 0, fmt.Errorf("%.60q is not a percentage from 0%% to 100%%, with its sign", text)
	case Seconds:
		if duration, err := timetext.ParseDuration(text); err == nil && duration > 0 {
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
