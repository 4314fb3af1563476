package api

import (
	"bufio"

	"github.com/go-json-experiment/json"
)

func (a *API) export(c call) error {
	_, filter, err := readFilter(c)
	if err != nil {
		return err
	}
	var out *bufio.Writer
	return download(c, a.fileName("messages", "jsonl"), "application/jsonl", func(buffer *bufio.Writer) error {
		out = buffer
		return a.ops.Export(c.ctx, c.by, filter, appendLine, out)
	}, func(why string) {
		// The connection is cut either way.
		_ = json.MarshalWrite(out, Failure{Error: why})
		_ = out.WriteByte('\n')
	})
}
