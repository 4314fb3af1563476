package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

type exportCommand struct {
	IDs    []string `arg:"" optional:"" name:"id" help:"Tracker ids. Without any, the filter selects; with no filter, everything is exported."`
	Output string   `short:"o" default:"-" placeholder:"FILE" help:"A new file, which appears only once it is complete (default: standard output)."`
	filterFlags
	client
}

func (c *exportCommand) Run(ctx context.Context) error {
	if c.Output == "-" {
		return c.writeTo(ctx, os.Stdout)
	}
	// An earlier export may be the only copy of its messages.
	if _, err := os.Lstat(c.Output); err == nil {
		return fmt.Errorf("%s exists; remove it, or choose another name", c.Output)
	}
	file, err := os.CreateTemp(filepath.Dir(c.Output), filepath.Base(c.Output)+".partial-*")
	if err != nil {
		return err
	}
	if err := cmp.Or(c.writeTo(ctx, file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), c.Output)
}

func (c *exportCommand) writeTo(ctx context.Context, file *os.File) error {
	query, err := c.query(c.IDs...)
	if err != nil {
		return err
	}
	answer, err := c.open(ctx, http.MethodGet, "/export.jsonl?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer answer.Close()
	var shown progress
	lines, out := bufio.NewReaderSize(answer, 64<<10), bufio.NewWriterSize(file, 64<<10)
	if !isTerminal(file) {
		defer shown.finish()
	}
	for count := 0; ; count++ {
		line, err := lines.ReadBytes('\n')
		if len(line) == 0 && errors.Is(err, io.EOF) {
			shown.update("Exported %d.", count)
			return out.Flush()
		}
		if err != nil || bytes.HasPrefix(line, []byte(`{"error":`)) {
			// The "incomplete" line is written to the output too, so that an import of it is refused.
			_, _ = out.WriteString(`{"error":"THIS FILE IS INCOMPLETE"}` + "\n") // Flush reports a failed write.
			return cmp.Or(out.Flush(), fmt.Errorf("the export broke off after %d messages; run it again", count))
		}
		if _, err := out.Write(printableJSON(line)); err != nil {
			return err
		}
		if count%1000 == 999 && !isTerminal(file) {
			shown.update("Exported %d", count+1)
		}
	}
}
