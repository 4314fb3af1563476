package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/mattn/go-isatty"
)

const maxCellLength = 80

// printable spells out control and direction characters, so that users' text cannot move the cursor or forge a line.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return safe.String()
}

func isTerminal(file *os.File) bool { return isatty.IsTerminal(file.Fd()) }

// say writes one line for a person. Standard output is kept for results.
func say(format string, args ...any) { fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...))) }

// table prints aligned columns.
type table struct{ out *tabwriter.Writer }

func newTable(headings ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if short := fmt.Sprintf("%.*s", maxCellLength, cell); short != cell {
			cell = short + "…"
		}
		shown[i] = printable(cmp.Or(cell, "-"))
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(shown, "\t")) // flush reports a failed write.
}

func (t table) flush() error { return t.out.Flush() }

func timeCell(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// progress keeps one line up to date in a terminal, and writes a line now and then to a log.
type progress struct {
	shownAt       time.Time
	shown, latest string
}

func (p *progress) update(format string, args ...any) {
	p.latest = printable(fmt.Sprintf(format, args...))
	every := 5 * time.Second
	if isTerminal(os.Stderr) {
		every = 100 * time.Millisecond
	}
	if time.Since(p.shownAt) >= every {
		p.show()
	}
}

func (p *progress) show() {
	if p.latest == p.shown {
		return
	}
	p.shown, p.shownAt = p.latest, time.Now()
	if isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K", p.shown)
	} else {
		fmt.Fprintln(os.Stderr, p.shown)
	}
}

// finish leaves the last update on a line of its own.
func (p *progress) finish() {
	p.show()
	if p.shown != "" && isTerminal(os.Stderr) {
		fmt.Fprintln(os.Stderr)
	}
}
