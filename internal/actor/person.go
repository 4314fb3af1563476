package actor

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// via parts the holder of a token or link from whoever made it, as in "shop via maria".
// The maker has seen its secret, so every record of its use names both.
const via = " via "

// Lend returns the name of a token or link that the actor makes for a holder.
func (a Actor) Lend(holder string) string {
	for _, maker := range strings.Split(a.Name, via) {
		if !slices.Contains(people(holder), FoldName(maker)) {
			holder += via + maker
		}
	}
	return holder
}

// Holder is the name that a token or link was made for, without its maker's.
func (a Actor) Holder() string {
	holder, _, _ := strings.Cut(a.Name, via)
	return holder
}

// SamePerson reports whether one person may be behind both the actor and a name from an audit record:
// the names differ only in case, or one is of a token or link that the other made, or one person made both.
func (a Actor) SamePerson(name string) bool {
	others := people(name)
	return slices.ContainsFunc(people(a.Name), func(person string) bool { return slices.Contains(others, person) })
}

// people goes word by word, so that a name which itself ends in "via" cannot swallow its maker's.
func people(name string) []string {
	names := []string{""}
	for word := range strings.FieldsSeq(FoldName(name)) {
		if last := &names[len(names)-1]; word == strings.TrimSpace(via) {
			names = append(names, "")
		} else {
			*last = strings.TrimSpace(*last + " " + word)
		}
	}
	return names
}

// FoldName normalises a name, so that a phone keyboard's changes, such as a capital letter, do not matter.
func FoldName(name string) string {
	return cases.Fold().String(norm.NFC.String(strings.TrimSpace(name)))
}

// In returns an actor who holds a role in some teams or, given none, everywhere.
func In(name string, role Role, teams ...string) Actor {
	if len(teams) == 0 {
		return Actor{Name: name, Role: role}
	}
	who := Actor{Name: name, Teams: map[string]Role{}}
	for _, team := range teams {
		who.Teams[strings.TrimSpace(team)] = role
	}
	return who
}

// Held undoes In: it returns the one role of a user, link or token, and its teams.
func (a Actor) Held() (Role, []string) {
	if len(a.Teams) == 0 {
		return a.Role, nil
	}
	teams := slices.Sorted(maps.Keys(a.Teams))
	return a.Teams[teams[0]], teams
}
