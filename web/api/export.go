package api

import (
	"bufio"

	"github.com/go-json-experiment/json"

	"github.com/tracker/tracker/internal/ops"
)

func (a *API) export(c call) error {
	_, filter, err := readFilter(c)
	if err != nil {
		return err
	}
	var out *bufio.Writer
	return download(c, a.fileName("messages", "jsonl"), "application/jsonl", func(buffer *bufio.Writer) error {
		out = buffer
		return a.ops.Export(c.ctx, c.by, filter, func(r *ops.Record) ([]byte, error) { return jsonLine(recordOf(r)) }, out)
	}, func(why string) {
		last, _ := jsonLine(Failure{Error: why}) // The connection is cut either way.
		_, _ = out.Write(last)
	})
}

func jsonLine[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	return append(text, '\n'), err
}

func recordOf(m *ops.Record) *record {
	r := &record{
		ID: m.ID, State: m.State, At: m.At.Time(), VHost: exactText(m.VHost), MessageID: exactText(m.MessageID),
		CorrelationID: exactText(m.CorrelationID), Type: exactText(m.Type), Parent: m.Parent,
		Continues: m.Continues, Accepted: m.Accepted, recordedCopy: copyOf(&m.Copy, m.First, nil), Events: make([]recordedEvent, len(m.Events)),
	}
	for i := range m.Events {
		r.Events[i].event = eventOf[exactText](&m.Events[i])
		if seen := m.Events[i].Copy; seen != nil {
			r.Events[i].Copy = new(copyOf(seen, m.Copies[i], m.First))
		}
	}
	return r
}
