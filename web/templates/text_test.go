package templates

import (
	"bytes"
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestFiguresNeverFlatter(t *testing.T) {
	t.Parallel()
	for got, want := range map[string]string{
		percent(999_999.0 / 1_000_000): "99.99%", percent(1): "100%", percent(0.29): "29%", percent(0): "0%",
		duration(1500 * time.Microsecond): "1.5 ms", duration(90 * time.Second): "90 s", duration(72 * time.Hour): "3 days",
		Count(100_000, "message"): "100,000 messages",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShownTextHidesNothing(t *testing.T) {
	t.Parallel()
	if got, want := shown("pay\u202e001\x00\n", 100), `pay\u202e001\u0000`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.StringOf(rapid.RuneFrom([]rune("aé€😀"))).Draw(t, "text"), rapid.IntRange(0, 20).Draw(t, "limit")
		if start := strings.TrimSuffix(shown(text, limit), "…"); !strings.HasPrefix(text, start) || len(start) > limit {
			t.Errorf("%q cut to %d bytes is %q", text, limit, start)
		}
	})
}

func TestJSONIsLaidOutExactly(t *testing.T) {
	t.Parallel()
	got := laidOut(`{"n":12345678901234567890.10e+2,"n":[],"s":"a\"},\u00e9\ud83d\ude00\\u00e9 \u202e \u0022 \ud83d","o":{"t":[true,{}]}}`)
	want := `{
  "n": 12345678901234567890.10e+2,
  "n": [],
  "s": "a\"},é😀\\u00e9 \u202e \u0022 \ud83d",
  "o": {
    "t": [
      true,
      {}
    ]
  }
}`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAHugeBodyMakesABoundedPage(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[", 5000) + strings.Repeat("1,", 1<<18) + "1" + strings.Repeat("]", 5000)
	if page := bodyHTML([]byte(deep), AsJSON); len(page) > 40*maxShownText {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func FuzzBody(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":"</pre><script>"}]}`, `"\\"`, " 1 ", "\xff\x00<b>", `[[],{},""]`} {
		f.Add([]byte(seed))
	}
	ownTags := regexp.MustCompile(`<span class="json-[a-z]+">|</span>`)
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, form := range BodyForms(body) {
			text := ownTags.ReplaceAllString(bodyHTML(body, form), "")
			if strings.ContainsAny(text, "<>") || !utf8.ValidString(text) {
				t.Fatalf("as %s: %q", form, text)
			}
			if form != AsJSON || shown(string(body), maxShownText) != string(body) {
				continue
			}
			var got, want bytes.Buffer
			if json.Compact(&got, []byte(html.UnescapeString(text))) != nil || json.Compact(&want, body) != nil || got.String() != want.String() {
				t.Fatalf("%q is shown as %q", body, text)
			}
		}
	})
}
