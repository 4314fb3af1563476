package api

import (
	"time"

	"github.com/tracker/tracker/internal/environment"
)

// Environments lists the other Trackers.
type Environments struct {
	Environments []Environment `json:"environments"`
}

// Environment is another Tracker. Without a fresh Summary, Unknown says why, unless the caller may not see one.
type Environment struct {
	Name    string               `json:"name"`
	URL     string               `json:"url"`
	Summary *environment.Summary `json:"summary"`
	Unknown string               `json:"unknown,omitzero"`
	AskedAt time.Time            `json:"asked_at,omitzero"`
}

func (a *API) getSummary(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	summary, err := c.read.Summary(c.ctx)
	if err != nil {
		return err
	}
	return answer(c, summary)
}

func (a *API) listEnvironments(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	var list Environments
	for _, other := range c.read.Environments(c.by) {
		list.Environments = append(list.Environments, Environment{other.Name, other.URL, other.Summary, other.Why, other.At.Time()})
	}
	return answer(c, list)
}
