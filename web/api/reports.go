package api

import (
	"net/http"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
)

// errorReport is ops.ErrorReport as JSON.
type errorReport struct {
	ID        message.ID `json:"id"`
	MessageID string     `json:"message_id"`
	VHost     string     `json:"vhost"`
	Queue     string     `json:"queue"`
	Error     string     `json:"error"`
}

type reportResult struct {
	Attached bool       `json:"attached"`
	ID       message.ID `json:"id,omitzero"`
}

func (a *API) reportError(c call) error {
	asked, err := readBody[errorReport](c)
	if err != nil {
		return err
	}
	id, err := a.ops.ReportError(c.ctx, c.by, ops.ErrorReport(asked))
	if err != nil {
		return err
	} else if id.IsZero() {
		return answerWith(c, http.StatusAccepted, reportResult{})
	}
	return answer(c, reportResult{true, id})
}
