package api

import (
	"time"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
)

type checkupReport struct {
	Routes  []gradedRoute `json:"routes"`
	Full    bool          `json:"full"`
	Managed bool          `json:"management"`
	Trouble string        `json:"management_failure,omitzero"`
}

type gradedRoute struct {
	VHost      string         `json:"vhost"`
	Kind       string         `json:"kind"`
	Name       string         `json:"name"`
	Grade      checkup.Grade  `json:"grade"`
	Messages   int64          `json:"messages"`
	Clients    []string       `json:"clients"`
	Undeclared bool           `json:"settings_unknown"`
	Findings   []finding      `json:"findings"`
	Fixed      []fixedFinding `json:"fixed"`
}

type fixedFinding struct {
	Check  checkup.Check `json:"check"`
	Client string        `json:"client"`
	Last   time.Time     `json:"last"`
	Clean  int64         `json:"messages_since"`
}

type finding struct {
	Check    checkup.Check `json:"check"`
	Grade    checkup.Grade `json:"grade"`
	Title    string        `json:"title"`
	Client   string        `json:"client"`
	Count    int64         `json:"count"`
	First    time.Time     `json:"first,omitzero"`
	Last     time.Time     `json:"last,omitzero"`
	Examples []message.ID  `json:"examples"`
	Risk     string        `json:"risk"`
	Fix      string        `json:"fix"`
	Caveat   string        `json:"caveat,omitzero"`
}

func (a *API) getCheckup(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	report := c.read.Checkup()
	shown := checkupReport{Full: report.Full, Managed: report.Managed, Trouble: report.Trouble}
	for _, r := range report.Routes {
		graded := gradedRoute{VHost: r.VHost, Kind: r.Kind(), Name: r.Name, Grade: r.Grade, Messages: r.Messages, Clients: r.Clients, Undeclared: r.Undeclared}
		for _, f := range r.Findings {
			advice := f.Check.Advice()
			graded.Findings = append(graded.Findings, finding{
				f.Check, advice.Grade, advice.Title, f.Client, f.Count, f.First.Time(), f.Last.Time(), f.Examples, advice.Risk, advice.Fix, f.Caveat,
			})
		}
		for _, f := range r.Fixed {
			graded.Fixed = append(graded.Fixed, fixedFinding{f.Check, f.Client, f.Last.Time(), f.Clean})
		}
		shown.Routes = append(shown.Routes, graded)
	}
	return answer(c, shown)
}
