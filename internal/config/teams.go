package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/secreturl"
	"github.com/tracker/tracker/internal/team"
)

// Team is a set of queues and exchanges, the OIDC groups that work on them, and where their alerts go.
type Team struct {
	Queues    pattern.List `key:"queues"`
	Exchanges pattern.List `key:"exchanges"`
	Operators []string     `key:"operators"`
	Viewers   []string     `key:"viewers"`
	Notify    []Receiver   `key:"notify"`
}

func (t *Team) check() error {
	if len(t.Queues)+len(t.Exchanges) == 0 {
		return errors.New("a team needs queues or exchanges")
	}
	return nil
}

// TeamPatterns returns what each team owns.
func (s *Sections) TeamPatterns() (teams team.Teams) {
	for _, name := range slices.Sorted(maps.Keys(s.Teams)) {
		teams = append(teams, team.Team{Name: name, Queues: s.Teams[name].Queues, Exchanges: s.Teams[name].Exchanges})
	}
	return teams
}

// Receiver is a webhook. Once loaded, URL is set even if the file gave URLFile.
type Receiver struct {
	URL     string       `key:"url"`
	URLFile Path         `key:"url-file"`
	Format  alert.Format `key:"format"`
}

func (r *Receiver) check() (err error) {
	if r.URL, err = valueOrFile("url", r.URL, r.URLFile); err == nil {
		_, err = alert.NewWebhook(r.URL, r.Format, "", "")
	}
	return err
}

// Environments are other Trackers, each with a name of its own.
type Environments []Environment

func (all *Environments) check() error {
	seen := map[string]bool{}
	for _, e := range *all {
		if seen[e.Name] {
			return fmt.Errorf("two are named %.60q", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

// Environment is another Tracker. Once loaded, Token is set even if the file gave TokenFile.
type Environment struct {
	Name      string `key:"name,required"`
	URL       string `key:"url,required"`
	Token     string `key:"token"`
	TokenFile Path   `key:"token-file"`
}

func (e *Environment) check() (err error) {
	if u, err := secreturl.Parse(e.URL, "http", "https"); err != nil || u.Fragment != "" || u.User != nil || u.RawQuery != "" {
		return errors.New("url must look like https://tracker.example.com")
	}
	e.Token, err = valueOrFile("token", e.Token, e.TokenFile)
	if err == nil && len(strings.Fields(e.Token)) != 1 {
		err = errors.New("the token must be one word, as `tracker token create` prints it")
	}
	return err
}

// valueOrFile returns a secret that is given under key or in the file that key-file names.
func valueOrFile(key, value string, path Path) (string, error) {
	if (value == "") == (path == "") {
		return "", fmt.Errorf("give one of %s and %[1]s-file", key)
	} else if path == "" {
		return value, nil
	}
	text, err := ReadText(string(path))
	if text = strings.TrimSpace(text); err == nil && (text == "" || strings.ContainsAny(text, "\r\n")) {
		err = fmt.Errorf("%s must hold one line", path)
	}
	return text, err
}
