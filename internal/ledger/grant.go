package ledger

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
)

// Grant is what a credential allows. It is stored in one column, so that damage cannot take away the teams and leave the role.
type Grant struct {
	// Role is held everywhere, and Teams in some teams only.
	Role  actor.Role            `json:"role,omitempty"`
	Teams map[string]actor.Role `json:"teams,omitempty"`
	// Groups are those that an identity provider listed. What they allow in teams is for the configuration to say.
	Groups []string `json:"groups,omitempty"`
}

// Equal reports whether two grants allow the same.
func (g Grant) Equal(other Grant) bool {
	return g.Role == other.Role && maps.Equal(g.Teams, other.Teams) && slices.Equal(g.Groups, other.Groups)
}

// String is like "viewer", or "viewer, operator in payments".
func (g Grant) String() string {
	var held []string
	if g.Role != "" {
		held = append(held, string(g.Role))
	}
	for _, team := range slices.Sorted(maps.Keys(g.Teams)) {
		held = append(held, fmt.Sprintf("%s in %s", g.Teams[team], team))
	}
	if len(held) == 0 {
		return "team member"
	}
	return strings.Join(held, ", ")
}

// Value implements driver.Valuer. A role that is held everywhere is stored as its name, and any other grant as JSON.
func (g Grant) Value() (driver.Value, error) {
	if len(g.Teams)+len(g.Groups) == 0 {
		return string(g.Role), nil
	}
	text, err := json.Marshal(g)
	return string(text), err
}

// Scan implements sql.Scanner.
func (g *Grant) Scan(stored any) error {
	text := fmt.Sprintf("%s", stored)
	if *g = (Grant{}); strings.HasPrefix(text, "{") {
		return json.Unmarshal([]byte(text), g)
	}
	g.Role = actor.Role(text)
	return nil
}
