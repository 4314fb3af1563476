package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/mattn/go-isatty"
)

const briefLength = 80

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

// printableJSON is the same JSON with those characters as escapes. JSON itself escapes only those below the space.
func printableJSON(data []byte) []byte {
	unsafe := func(r rune) bool { return r > '~' && !unicode.IsGraphic(r) }
	if !bytes.ContainsFunc(data, unsafe) {
		return data
	}
	var safe []byte
	for _, r := range string(data) {
		if !unsafe(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}

// printJSON prints each value on a line.
func printJSON[T any](values ...T) error {
	for _, value := range values {
		line, err := json.Marshal(value, json.Deterministic(true))
		if err != nil {
			return err
		}
		if _, err := fmt.Printf("%s\n", printableJSON(line)); err != nil {
			return err
		}
	}
	return nil
}

func isTerminal(file *os.File) bool { return isatty.IsTerminal(file.Fd()) }

// say writes one line for a person. Standard output is kept for results.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

// table prints aligned columns.
type table struct{ out *tabwriter.Writer }

func newTable() table { return table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = printable(cmp.Or(cell, "-"))
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(shown, "\t")) // flush reports a failed write.
}

func (t table) flush() error { return t.out.Flush() }

// brief is the start of a text that may be a whole stack trace.
func brief(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if short := fmt.Sprintf("%.*s", briefLength, line); short != text {
		return short + "…"
	}
	return text
}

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
