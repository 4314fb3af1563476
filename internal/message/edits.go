package message

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Revision chooses among the contents of an edited message. From 1 up, it is the number of an edit.
type Revision int

// The revisions that are not edits.
const (
	// Latest is what the leg last had, edited or not.
	Latest Revision = 0
	// Original is what it had before any edit.
	Original Revision = -1
)

func (r Revision) String() string {
	switch r {
	case Latest:
		return "latest"
	case Original:
		return "original"
	default:
		return strconv.Itoa(int(r))
	}
}

// ParseRevision reads what String writes. No text is Latest.
func ParseRevision(text string) (Revision, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); text {
	case "", Latest.String():
		return Latest, nil
	case Original.String():
		return Original, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return Revision(n), nil
	}
	return Latest, fmt.Errorf("%.60q is not a version; use latest, original or the number of an edit", text)
}

// IsEdit reports whether the event is a replay of content that an operator wrote.
func (e *Event) IsEdit() bool { return e.Kind == Replayed && e.Copy != nil && !e.Flags.Has(Unedited) }

// Edits lists the contents that operators have written, oldest first.
func (m *Message) Edits() (edits []ContentRef) {
	for i := range m.Events {
		if e := &m.Events[i]; e.IsEdit() && !e.Flags.Has(EarlierEdit) {
			edits = append(edits, e.Copy.Content)
		}
	}
	return edits
}

// Revision finds one of a leg's contents, and reports whether there is such a one. The events must be in order.
func (m *Message) Revision(leg *Leg, r Revision) (ContentRef, bool) {
	if r > 0 {
		if edits := m.Edits(); int(r) <= len(edits) {
			return edits[r-1], true
		}
		return ContentRef{}, false
	}
	if r == Latest || !leg.Edited {
		return leg.Copy.Content, true
	}
	first := slices.IndexFunc(m.Events, func(e Event) bool { return e.IsEdit() && e.Queue == leg.Queue })
	if first < 0 {
		first = slices.IndexFunc(m.Events, func(e Event) bool { return e.IsEdit() }) // Another leg's replay brought the edit.
	}
	for _, e := range slices.Backward(m.Events[:max(first, 0)]) {
		if e.Queue == m.Events[first].Queue && e.Copy != nil && (e.Copy.Content.Stored() || e.Copy.Content.Damaged) {
			return e.Copy.Content, true
		}
	}
	return m.Content, true
}
