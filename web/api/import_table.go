package api

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/ops"
)

// readTable reads the table of rabbitmqadmin 2, which has no JSON output. A rule ends each row, and a cell may take several lines.
func readTable(file io.Reader, add func(ops.Letter) error) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, MaxImport)
	var heading []string
	var row [][]string
	for number := 1; lines.Scan(); number++ {
		switch line := strings.TrimSpace(lines.Text()); {
		case strings.HasPrefix(line, "│"):
			cells := strings.Split(strings.TrimSuffix(strings.TrimPrefix(line, "│"), "│"), "│")
			if heading == nil {
				heading = strings.Fields(strings.Join(cells, " "))
				continue
			} else if len(cells) != len(heading) {
				return fmt.Errorf("line %d has %d cells under %d headings; get these messages from the management API, as JSON", number, len(cells), len(heading))
			}
			row = append(row, cells)
		case strings.HasPrefix(line, "┌") && row == nil:
			heading = nil
		case row != nil && (strings.HasPrefix(line, "├") || strings.HasPrefix(line, "└")):
			letter, err := tableRow{heading, row}.letter()
			if err == nil {
				err = add(letter)
			}
			if row = nil; err != nil {
				return fmt.Errorf("the message that ends on line %d: %w", number-1, err)
			}
		case row != nil && line != "":
			return fmt.Errorf("line %d is not part of the table, which a terminal may have wrapped; send rabbitmqadmin's output straight to a file", number)
		}
	}
	if lines.Err() == nil && row != nil {
		return errors.New("the table is cut short")
	}
	return lines.Err()
}

type tableRow struct {
	heading []string
	lines   [][]string
}

// cell is nil if there is no such column. Padding hides white space at the end of a line, which payload_bytes then shows.
func (r tableRow) cell(name string) *string {
	column := slices.Index(r.heading, name)
	if column < 0 {
		return nil
	}
	var lines []string
	for _, cells := range r.lines {
		lines = append(lines, strings.TrimRight(strings.TrimPrefix(cells[column], " "), " "))
	}
	return new(strings.TrimRight(strings.Join(lines, "\n"), "\n"))
}

func (r tableRow) letter() (ops.Letter, error) {
	m := gotMessage{Exchange: r.cell("exchange"), RoutingKey: r.cell("routing_key"), Payload: r.cell("payload")}
	size, encoding, properties := r.cell("payload_bytes"), r.cell("payload_encoding"), r.cell("properties")
	if size == nil || encoding == nil || properties == nil {
		return m.letter()
	}
	if n, err := strconv.Atoi(*size); err == nil {
		m.Size = &n
	}
	// Each line of the properties is a name, a colon and JSON.
	var members []string
	for line := range strings.Lines(*properties) {
		name, value, _ := strings.Cut(line, ":")
		members = append(members, strconv.Quote(name)+":"+value)
	}
	m.Encoding, m.Properties = *encoding, jsontext.Value("{"+strings.Join(members, ",")+"}")
	if err := checkValues(m.Properties); err != nil {
		return ops.Letter{}, err
	}
	return m.letter()
}
