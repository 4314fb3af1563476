package pages

import (
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

// frame is one message on the socket: a region's render, or the counts. With nothing set, it is a heartbeat.
type frame struct {
	region string
	// pieces are the render's HTML, as JSON strings. Each row that has an id is one, so that it travels only when it changes.
	pieces []string
	states map[message.State]int
}

// regionFrame cuts a render into pieces. Text is escaped and no row holds a table, so the tags are enough to go by.
func regionFrame(region, html string) frame {
	f := frame{region: region}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	for html != "" {
		end := strings.Index(html, "<tr id=")
		if end == 0 {
			_, rest, _ := strings.Cut(html, "</tr>")
			end = len(html) - len(rest)
		} else if end < 0 {
			end = len(html)
		}
		quoted.Reset()
		_ = encoder.Encode(html[:end]) // A string always encodes.
		f.pieces, html = append(f.pieces, quoted.String()), html[end:]
	}
	return f
}

func (f *frame) equal(other *frame) bool {
	return other != nil && slices.Equal(f.pieces, other.pieces) && maps.Equal(f.states, other.states)
}

// replaces reports whether a whole page of the frame's rows is new since the previous one.
func (f *frame) replaces(previous *frame) bool {
	if previous == nil {
		return false
	}
	fresh := 0
	for _, piece := range f.pieces {
		if !slices.Contains(previous.pieces, piece) {
			fresh++
		}
	}
	return fresh >= query.PageLength
}

// write sends the frame as JSON. A piece that was in the region's previous frame is sent as its place there.
func (f *frame) write(w io.Writer, previous []string) error {
	if f.region == "" {
		return json.NewEncoder(w).Encode(struct {
			States map[message.State]int `json:"states,omitzero"`
		}{f.states})
	}
	texts := []string{`{"region":"` + f.region + `","pieces":[`}
	for i, piece := range f.pieces {
		if i > 0 {
			texts = append(texts, ",")
		}
		if place := slices.Index(previous, piece); place >= 0 {
			piece = strconv.Itoa(place)
		}
		texts = append(texts, piece)
	}
	for _, text := range append(texts, "]}") {
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
	}
	return nil
}
