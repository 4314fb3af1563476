package capture

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/pattern"
)

// Rule is one item of --capture: a pattern, and how to capture the queues that it matches.
type Rule struct {
	pattern pattern.Pattern
	options Spec
}

// ParseRule reads a pattern, whose options may include first=N, copy and force.
func ParseRule(text string) (r Rule, err error) {
	var options url.Values
	if r.pattern, options, err = pattern.ParseWithOptions(strings.TrimSpace(text)); err != nil {
		return Rule{}, fmt.Errorf("cannot capture that: %w", err)
	}
	switch {
	case r.pattern.Exclude && len(options) > 0:
		err = errors.New("an exclusion takes no option but vhost")
	case !r.pattern.Exclude && strings.Join(r.pattern.Name, "") == "":
		err = errors.New("that would empty every queue; use a pattern such as *.dlq")
	default:
		err = r.options.setOptions(options)
	}
	if err != nil {
		return Rule{}, fmt.Errorf("cannot capture %.300q: %w", text, err)
	}
	return r, nil
}

func (s *Spec) setOptions(options url.Values) (err error) {
	for name := range options {
		switch value := options.Get(name); {
		case name == "first":
			if s.First, err = strconv.Atoi(value); err != nil || s.First < 1 {
				return fmt.Errorf("first must be a whole number above 0, not %q", value)
			}
		case name == "copy" && (value == "" || value == "true"):
			s.Copy = true
		case name == "force" && (value == "" || value == "true"):
			s.Force = true
		default:
			return fmt.Errorf("%q is not an option; use vhost=NAME, first=N, copy or force", name+"="+value)
		}
	}
	return nil
}

// Spec returns the capture of the one queue that the rule names. For a pattern, its names have the wildcards.
func (r Rule) Spec() Spec {
	spec := r.options
	spec.Target = Target{strings.Join(r.pattern.VHost, "*"), strings.Join(r.pattern.Name, "*")}
	return spec
}

// addRules sorts the rules into names, patterns and exclusions. An exclusion with no vhost holds in every vhost.
func (s *Service) addRules(texts []string) error {
	named := map[Target]Spec{}
	for _, text := range texts {
		rule, err := ParseRule(text)
		if err != nil {
			return err
		}
		if rule.pattern.Exclude {
			s.excluded = append(s.excluded, rule.pattern)
			continue
		}
		if rule.pattern.VHost == nil {
			rule.pattern.VHost = pattern.Glob{s.dialer.VHost()}
		}
		spec := rule.Spec()
		need := spec.needsManagement()
		if len(rule.pattern.Name) > 1 || len(rule.pattern.VHost) > 1 {
			need = "a pattern needs the management API (--management), to list the queues"
			s.patterns = append(s.patterns, rule)
		} else if other, twice := named[spec.Target]; twice && other != spec {
			return fmt.Errorf("cannot capture %s: it is named twice, with different options", spec.Target)
		} else {
			named[spec.Target], s.named = spec, append(s.named, spec)
		}
		if need != "" && s.management == nil {
			return fmt.Errorf("cannot capture %q: %s", text, need)
		}
	}
	if len(s.excluded) > 0 && len(s.excluded) == len(texts) {
		return errors.New("cannot capture a list of only exclusions: that would empty every other queue; add a pattern such as *.dlq")
	}
	for _, spec := range s.named {
		if s.isExcluded(spec.Target) {
			return fmt.Errorf("cannot capture %s: it is both named and excluded", spec.Target)
		}
	}
	return nil
}

func (s *Service) isExcluded(t Target) bool {
	return len(s.excluded) > 0 && !s.excluded.Match(t.VHost, t.Queue)
}

// matching returns a capture for each of the queues that a pattern takes.
func (s *Service) matching(rule Rule, queues []management.Queue) (specs []Spec) {
	for i := range queues {
		queue, spec := &queues[i], rule.options
		spec.Target = Target{queue.VHost, queue.Name}
		if rule.pattern.Match(queue.VHost, queue.Name) && !s.isExcluded(spec.Target) && !queue.Exclusive && !isOurs(queue.Name) {
			specs = append(specs, spec)
		}
	}
	return specs
}
