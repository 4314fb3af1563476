package api

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
)

// MaxImport bounds one import, in bytes. It has room for the largest body that Tracker sends.
const MaxImport = 256 << 20

// Imported is ops.Imported as JSON.
type Imported struct {
	Imported  int `json:"imported"`
	Skipped   int `json:"skipped"`
	Suspended int `json:"suspended"`
	// Lost says what another tool's format did not keep.
	Lost string `json:"lost,omitzero"`
}

func (a *API) importMessages(c call) error {
	params, err := readQuery(c, "first_line", "vhost", "queue")
	if err != nil {
		return err
	}
	number, err := readCount(params, "first_line", 1, math.MaxInt32)
	if err != nil {
		return err
	}
	var lost string
	result, err := a.ops.Import(c.ctx, c.by, func(batch *ops.Batch) (err error) {
		isExport, file := IsExport(Text(c.Request().Body))
		switch {
		case isExport && (params.Get("vhost") != "" || params.Get("queue") != ""):
			return refusal.Invalidf("an export names its own vhosts and queues, so leave those out")
		case len(params["queue"]) > 1:
			return refusal.Invalidf(`the parameter "queue" is given twice`)
		case isExport || number > 1:
			return addLines(batch, file, number)
		}
		lost, err = readLetters(file, func(l ops.Letter) error {
			l.VHost, l.Source = params.Get("vhost"), params.Get("queue")
			return batch.AddLetter(c.ctx, l)
		})
		if _, large := errors.AsType[*http.MaxBytesError](err); err != nil && !large {
			return refusal.Invalidf("%s", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return answer(c, Imported{result.Imported, result.Skipped, result.Suspended, lost})
}

func addLines(batch *ops.Batch, file io.Reader, first int) error {
	lines := bufio.NewReader(file)
	for number, more := first, true; more; number++ {
		line, err := nextLine(lines)
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return route.Unreadable("the file", err)
		}
		if err := addLine(batch, bytes.TrimSpace(line)); err != nil && number == 1 {
			return refusal.Invalidf("line 1: %s; %s", err, importFormats)
		} else if err != nil {
			return refusal.Invalidf("line %d: %s", number, err)
		}
	}
	return nil
}

// nextLine stops reading a line as soon as it holds too many values.
func nextLine(lines *bufio.Reader) (line []byte, err error) {
	var limit valueLimit
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = lines.ReadSlice('\n')
		if _, tooMany := limit.Write(part); tooMany != nil {
			return nil, tooMany
		}
		line = append(line, part...)
	}
	return line, err
}

func addLine(batch *ops.Batch, line []byte) error {
	if len(line) == 0 {
		return nil
	}
	r, err := readLine(line)
	if err != nil {
		return err
	}
	return batch.Add(r)
}

func readLine(line []byte) (_ *ops.Record, err error) {
	if line[0] != '{' || line[len(line)-1] != '}' {
		return nil, fmt.Errorf("each line must be one whole JSON object, as an export writes it, but this one is %.40q", line)
	}
	var r record
	if err := decode(line, &r); err != nil {
		return nil, err
	}
	switch {
	case r.Error != "":
		return nil, fmt.Errorf("the export ends with %.200q; export again", r.Error)
	case r.ID.IsZero() || r.VHost == "" || r.Events == nil:
		return nil, errors.New(`a message needs "id", "at", "vhost" and "events"; to send a new one, publish it`)
	}
	read := &ops.Record{Message: message.Message{ID: r.ID, Envelope: message.Envelope{
		At: message.InstantOf(r.At), VHost: string(r.VHost), Copy: r.route(),
		MessageID: string(r.MessageID), CorrelationID: string(r.CorrelationID), Type: string(r.Type),
		Parent: r.Parent, Continues: r.Continues, Accepted: r.Accepted,
	}}}
	if read.First, err = r.content(nil); err != nil {
		return nil, err
	}
	for i := range r.Events {
		var content *message.Content
		e, err := r.Events[i].imported()
		if seen := r.Events[i].Copy; err == nil && seen != nil {
			e.Copy = new(seen.route())
			content, err = seen.content(read.First)
		}
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		read.Events, read.Copies = append(read.Events, e), append(read.Copies, content)
	}
	return read, nil
}
