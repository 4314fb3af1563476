package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/web/api"
)

// An export goes in parts of about this size, each one commit.
const (
	partBytes = 4 << 20
	partLines = ops.MaxImported / 5
)

type importCommand struct {
	File  string `arg:"" help:"A file from 'tracker export', the management API's get, rabbitmqadmin or rabtap, or - for standard input."`
	VHost string `name:"vhost" env:"-" placeholder:"NAME" help:"The vhost that another tool's file came from (default: that of the server's --amqp)."`
	Queue string `env:"-" placeholder:"NAME" help:"The dead-letter queue that another tool's file came from."`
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
	if isExport, text := api.IsExport(api.Text(file)); isExport {
		err = c.sendParts(ctx, text)
	} else {
		err = c.sendWhole(ctx, text)
	}
	if c.shown.finish(); c.total.Lost != "" && c.total.Imported > 0 {
		say("%s", c.total.Lost)
		say("If the messages are still in their queue, a replay or a capture makes a second copy.")
	}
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

// sendWhole does not split another tool's file, because letters that are alike are told apart by their count in it.
func (c *importCommand) sendWhole(ctx context.Context, file io.Reader) error {
	whole, err := io.ReadAll(io.LimitReader(file, api.MaxImport+1))
	if err != nil {
		return err
	} else if len(whole) > api.MaxImport {
		return fmt.Errorf("the file is larger than the limit of %d bytes", api.MaxImport)
	}
	return c.send(ctx, whole, 1)
}

func (c *importCommand) sendParts(ctx context.Context, file io.Reader) error {
	lines := bufio.NewScanner(file)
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
	params := url.Values{"first_line": {fmt.Sprint(firstLine)}, "vhost": {c.VHost}, "queue": {c.Queue}}
	result, err := call[api.Imported](ctx, &c.client, http.MethodPost, "/imports?"+params.Encode(), part)
	if err != nil {
		return err
	}
	c.total.Imported += result.Imported
	c.total.Skipped += result.Skipped
	c.total.Suspended += result.Suspended
	c.total.Lost = result.Lost
	c.shown.update("Imported %d, and skipped %d that the ledger already has.", c.total.Imported, c.total.Skipped)
	return nil
}
