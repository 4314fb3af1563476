package pattern_test

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/pattern"
)

func TestListMatches(t *testing.T) {
	for _, c := range []struct {
		list, vhost, name string
		want              bool
	}{
		{"pay*", "/", "payments", true},
		{"pay*", "/", "repay", false},
		{"*.dlq", "shop", "a.dlq", true},
		{"a*a", "/", "a", false},
		{"a*b*c", "/", "acbbc", true},
		{"*?vhost=pay*", "payments", "x", true},
		{"events?vhost=payments", "/", "events", false},
		{"*.dlq !scratch.*", "/", "scratch.dlq", false},
		{"!scratch.* *.dlq", "/", "real.dlq", true},
		{"*.dlq !scratch.*", "/", "other", false},
		{"!scratch.*", "/", "other", true},
		{`a\*`, "/", "ab", false},
		{`a\*`, "/", "a*", true},
		{`\!a`, "/", "!a", true},
		{"what??", "/", "what?", true},
		{"what?", "/", "what?", true},
		{"", "/", "any", false},
	} {
		var list pattern.List
		for text := range strings.FieldsSeq(c.list) {
			p, err := pattern.Parse(text)
			if err != nil {
				t.Fatal(err)
			}
			list = append(list, p)
		}
		if got := list.Match(c.vhost, c.name); got != c.want {
			t.Errorf("%s on %q in %q: got %t", c.list, c.name, c.vhost, got)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"": "name is empty", "!": "name is empty", "a?vhost=": "vhost is empty", "a?vhost=x&vhost=y": "twice",
		"a?vhsot=x": `"vhsot"`, "a?vhost=%zz": "escape", "\xff": "UTF-8", strings.Repeat("a", 256): "255",
	} {
		if _, err := pattern.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func TestQuoteMatchesOnlyItsName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringOfN(rapid.RuneFrom([]rune(`a*\!?&= `)), 1, 8, -1).Draw(t, "name")
		p, err := pattern.Parse(pattern.Quote(name))
		if literal, _ := p.Name.Literal(); err != nil || literal != name || p.Exclude || p.VHost != nil {
			t.Fatalf("%q came back as %#v, %v", pattern.Quote(name), p, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`!\!a*b\*?vhost=%2F*`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := pattern.Parse(text)
		if err != nil {
			return
		}
		if again, err := pattern.Parse(p.String()); err != nil || !reflect.DeepEqual(p, again) {
			t.Fatalf("%q printed as %q, which reads as %#v, %v", text, p, again, err)
		}
	})
}
