package secreturl

import (
	"strings"
	"testing"
)

// Whatever a password holds, it is either read as one or refused, and is in nothing that may be shown.
func FuzzPasswordIsNeverShown(f *testing.F) {
	for _, start := range []string{"", "123/", "/", "123?", "123#", "#", "p@ss/", "p@ss:1?", "%zz", "a b", "[", "%2F", "\\", "\n"} {
		f.Add(start)
	}
	f.Fuzz(func(t *testing.T, start string) {
		for _, hidden := range []bool{false, true} {
			parsed, err := parse("http://user:"+start+"s3cret@host:15672/api", hidden, []string{"http"})
			if err != nil && strings.Contains(err.Error(), "s3cret") || err == nil && (parsed.Host != "host:15672" || parsed.Path != "/api") {
				t.Errorf("got %v, %v", parsed, err)
			}
		}
	})
}

func TestOnlyAHiddenURLMayHaveAnAtInItsPath(t *testing.T) {
	const hook = " HTTPS://hooks.example.com/a@b/c\n"
	if parsed, err := ParseHidden(hook, "https"); err != nil || parsed.Path != "/a@b/c" {
		t.Errorf("got %v, %v", parsed, err)
	}
	if _, err := Parse(hook, "https"); err == nil || !strings.Contains(err.Error(), "%40") {
		t.Errorf("got %v", err)
	}
}
