package pages

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A reader that follows the frames has each render exactly, and is sent no row twice running.
func TestFramesRebuildEveryRender(t *testing.T) {
	t.Parallel()
	rows := []string{`<tr id="a"><td>1</td></tr>`, `<tr id="a"><td>2</td></tr>`, `<tr id="b"><td>"\ é</td></tr>`}
	parts := rapid.SliceOf(rapid.SampledFrom(slices.Concat(rows, []string{"<table>", "<tr><th>\n</th></tr>", "7"})))
	rapid.Check(t, func(t *rapid.T) {
		var previous frame
		var had []string
		for _, render := range rapid.SliceOf(parts).Draw(t, "renders") {
			html := strings.Join(render, "")
			f := regionFrame("rows", html)
			var text strings.Builder
			var sent struct{ Pieces []json.RawMessage }
			if err := f.write(&text, previous.pieces); err != nil {
				t.Fatal(err)
			}
			if err := json.Unmarshal([]byte(text.String()), &sent); err != nil {
				t.Fatal(err)
			}
			has := make([]string, len(sent.Pieces))
			for i, piece := range sent.Pieces {
				var place int
				if json.Unmarshal(piece, &place) == nil {
					has[i] = had[place]
				} else if err := json.Unmarshal(piece, &has[i]); err != nil {
					t.Fatal(err)
				} else if slices.ContainsFunc(rows, func(row string) bool {
					return strings.Contains(has[i], row) && strings.Contains(strings.Join(had, ""), row)
				}) {
					t.Fatalf("%s was sent again", has[i])
				}
			}
			if got := strings.Join(has, ""); got != html {
				t.Fatalf("the reader has %q, want %q", got, html)
			}
			previous, had = f, has
		}
	})
}
