package api

import (
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/ops"
)

// SilenceRequest asks for a silence. It needs an alert, a queue or both.
type SilenceRequest struct {
	Alert  string `json:"alert"`
	Queue  string `json:"queue"`
	For    string `json:"for"`
	Reason string `json:"reason"`
}

// Silence is one that is in force.
type Silence struct {
	ID     string     `json:"id"`
	Alert  alert.Name `json:"alert,omitzero"`
	Queue  string     `json:"queue,omitzero"`
	At     time.Time  `json:"at"`
	Until  time.Time  `json:"until"`
	Actor  string     `json:"actor"`
	Reason string     `json:"reason"`
}

// Silences lists them, oldest first.
type Silences struct {
	Silences []Silence `json:"silences"`
}

// EndSilenceRequest ends one early.
type EndSilenceRequest struct {
	Reason string `json:"reason"`
}

func shownSilence(s *alert.Silence) Silence {
	return Silence{s.ID, s.Alert, s.Queue, s.At.Time(), s.Until.Time(), s.By, s.Reason}
}

func (a *API) listSilences(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	var list Silences
	for _, s := range c.read.Silences() {
		list.Silences = append(list.Silences, shownSilence(&s))
	}
	return answer(c, list)
}

func (a *API) silence(c call) error {
	r, err := readBody[SilenceRequest](c)
	if err != nil {
		return err
	}
	made, err := a.ops.Silence(c.ctx, c.by, ops.SilenceRequest(r))
	if err != nil {
		return err
	}
	return answer(c, shownSilence(&made))
}

func (a *API) endSilence(c call) error {
	r, err := readBody[EndSilenceRequest](c)
	if err != nil {
		return err
	}
	if err := a.ops.Unsilence(c.ctx, c.by, c.Param("id"), r.Reason); err != nil {
		return err
	}
	return a.listSilences(c)
}
