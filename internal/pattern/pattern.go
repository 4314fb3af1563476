// Package pattern is the one syntax for naming queues and exchanges: NAME or NAME?vhost=VHOST, where * stands for
// any text. In a list, a leading ! excludes.
package pattern

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/wire"
)

// Pattern matches the queues or exchanges with some names.
type Pattern struct {
	Name Glob
	// VHost is nil if the pattern names none. It then matches in any.
	VHost   Glob
	Exclude bool
}

// Parse reads a pattern. It keeps spaces, because a name may end with one.
func Parse(text string) (Pattern, error) {
	p, options, err := ParseWithOptions(text)
	for name := range options {
		return Pattern{}, fmt.Errorf("the pattern %.300q has the option %.60q, and only vhost=NAME may follow a ?; if the ? is part of the name, put another at the end", text, name)
	}
	return p, err
}

// ParseWithOptions is Parse for a caller that has options of its own. It returns those besides vhost, each with one value.
func ParseWithOptions(text string) (p Pattern, options url.Values, err error) {
	name := text
	if i := strings.LastIndexByte(text, '?'); strings.Contains(strings.TrimSuffix(text, "?"), "?") { // A lone ? at the end is the name's.
		name = text[:i]
		options, err = url.ParseQuery(text[i+1:])
	}
	if name, p.Exclude = strings.CutPrefix(name, "!"); startsLikeExclusion(name) {
		name = strings.TrimPrefix(name, `\`)
	}
	if p.Name = parseGlob(name); options.Has("vhost") {
		p.VHost = parseGlob(options.Get("vhost"))
	}
	for option, values := range options {
		if len(values) > 1 {
			err = fmt.Errorf("the option %.60q is given twice", option)
		}
	}
	if err == nil {
		err = errors.Join(p.Name.check("name"), p.VHost.check("vhost"))
	}
	if err != nil {
		return Pattern{}, nil, fmt.Errorf("%.300q is not a pattern: %w", text, err)
	}
	options.Del("vhost")
	return p, options, nil
}

func startsLikeExclusion(name string) bool {
	return strings.HasPrefix(strings.TrimLeft(name, `\`), "!")
}

// Quote is the pattern that matches one name and no other.
func Quote(name string) string { return Pattern{Name: Glob{name}}.String() }

// String is the form that Parse reads.
func (p Pattern) String() string { return p.StringWithOptions() }

// StringWithOptions is the form that ParseWithOptions reads. The options are already escaped.
func (p Pattern) StringWithOptions(options ...string) string {
	text := p.Name.String()
	if startsLikeExclusion(text) {
		text = `\` + text
	}
	if p.Exclude {
		text = "!" + text
	}
	if p.VHost != nil {
		vhost := strings.NewReplacer("%2F", "/", "%2A", "*").Replace(url.QueryEscape(p.VHost.String()))
		options = append([]string{"vhost=" + vhost}, options...)
	}
	if len(options) > 0 || strings.Contains(text, "?") {
		return text + "?" + strings.Join(options, "&")
	}
	return text
}

// UnmarshalText implements encoding.TextUnmarshaler for flags and files, where surrounding space is a slip.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = Parse(strings.TrimSpace(string(text)))
	return err
}

// Match reports whether a name fits, whether or not the pattern excludes.
func (p Pattern) Match(vhost, name string) bool {
	return p.Name.Match(name) && (p.VHost == nil || p.VHost.Match(vhost))
}

// List is patterns that select together. Their order does not matter.
type List []Pattern

// ParseList reads patterns as people type them, so surrounding space is dropped.
func ParseList(texts []string) (List, error) {
	list := make(List, len(texts))
	for i, text := range texts {
		if err := list[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// Match reports whether a name fits a pattern that includes and none that excludes.
// A list of only exclusions matches everything else, and an empty one nothing.
func (l List) Match(vhost, name string) bool {
	included, includes := false, false
	for _, p := range l {
		matches := p.Match(vhost, name)
		if p.Exclude && matches {
			return false
		}
		included, includes = included || matches, includes || !p.Exclude
	}
	return included || !includes && len(l) > 0
}

// Glob is the literal texts between a name's wildcards.
type Glob []string

// parseGlob reads \* as a star in the name. Any other backslash is itself.
func parseGlob(text string) Glob {
	var g Glob
	for part := range strings.SplitSeq(text, "*") {
		if last := len(g) - 1; last >= 0 && strings.HasSuffix(g[last], `\`) {
			g[last] = strings.TrimSuffix(g[last], `\`) + "*" + part
		} else {
			g = append(g, part)
		}
	}
	return g
}

func (g Glob) check(what string) error {
	literal := strings.Join(g, "")
	switch {
	case len(g) == 1 && literal == "":
		return fmt.Errorf("its %s is empty", what)
	case !utf8.ValidString(literal):
		return fmt.Errorf("its %s is not valid UTF-8", what)
	}
	return wire.CheckName("its "+what, literal)
}

func (g Glob) String() string {
	parts := slices.Clone(g)
	for i := range parts {
		parts[i] = strings.ReplaceAll(parts[i], "*", `\*`)
	}
	return strings.Join(parts, "*")
}

// UnmarshalText reads a glob for any text, such as an error's.
func (g *Glob) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("the pattern is empty; * matches any text")
	}
	*g = parseGlob(string(text))
	return nil
}

// Literal returns the one name that the glob matches, if it has no wildcard.
func (g Glob) Literal() (name string, ok bool) {
	if len(g) != 1 {
		return "", false
	}
	return g[0], true
}

// Match reports whether the whole of a name fits.
func (g Glob) Match(name string) bool {
	if len(g) < 2 {
		return len(g) == 1 && g[0] == name
	}
	name, fits := strings.CutPrefix(name, g[0])
	for i := 1; fits && i < len(g)-1; i++ {
		_, name, fits = strings.Cut(name, g[i])
	}
	return fits && strings.HasSuffix(name, g[len(g)-1])
}
