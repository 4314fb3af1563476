package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/web/api"
)

// A file goes in parts of about this size, each one commit.
const (
	partBytes = 4 << 20
	partLines = ops.MaxImported / 5
)

type importCommand struct {
	File string `arg:"" help:"A file that 'tracker export' wrote, or - for standard input."`
	client

	total api.Imported
	shown progress
}

func (c *importCommand) Run(ctx context.Context) (err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return err
		}
		defer file.Close()
	}
	err = c.sendParts(ctx, file)
	c.shown.finish()
	if c.total.Suspended > 0 {
		say("%d had been waiting to be sent, and came in as dead, for you to replay or kill. `tracker groups` shows them.", c.total.Suspended)
	}
	switch {
	case err != nil && c.total.Imported > 0:
		return fmt.Errorf("%w; the %d imported so far are kept, and a second run skips them", err, c.total.Imported)
	case err == nil && c.total == api.Imported{}:
		return fmt.Errorf("%s holds no messages", file.Name())
	}
	return err
}

func (c *importCommand) sendParts(ctx context.Context, file *os.File) error {
	lines := bufio.NewScanner(api.Text(file))
	lines.Buffer(nil, api.MaxImport-partBytes)
	var part []byte
	first, next := 1, 1
	for lines.Scan() {
		part = append(append(part, lines.Bytes()...), '\n')
		if next++; len(part) >= partBytes || next-first >= partLines {
			if err := c.send(ctx, part, first); err != nil {
				return err
			}
			part, first = nil, next
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d bytes", next, api.MaxImport-partBytes)
	} else if lines.Err() != nil {
		return lines.Err()
	}
	return c.send(ctx, part, first)
}

func (c *importCommand) send(ctx context.Context, part []byte, firstLine int) error {
	if len(bytes.TrimSpace(part)) == 0 {
		return nil
	}
	result, err := call[api.Imported](ctx, &c.client, http.MethodPost, fmt.Sprint("/imports?first_line=", firstLine), part)
	if err != nil {
		return err
	}
	c.total.Imported += result.Imported
	c.total.Skipped += result.Skipped
	c.total.Suspended += result.Suspended
	c.shown.update("Imported %d, and skipped %d that the ledger already has.", c.total.Imported, c.total.Skipped)
	return nil
}
