package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/api"
)

// absent is made of what bodies are made of, and is in none of them.
const absent = "warehouse%22:%22south"

// searchRow follows a search's pages to the end, since each call gives up after a while.
func searchRow(r *run) {
	data := r.stored(tenth)
	count := r.readRecord(data).messages()
	s := r.serve(data, launch{}).signIn()
	defer s.kill()
	var page api.Messages
	decode(s.get("/api/v1/messages?q=warehouse%22:%22north"), &page)
	insist(len(page.Messages) > 0, "the search missed a text that every body has")
	rates := r.interleave(func() float64 {
		return float64(count) / secondsFor(func() {
			for cursor, first := "", true; first || cursor != ""; cursor, first = page.Next, false {
				decode(s.get("/api/v1/messages?q="+absent+"&cursor="+cursor), &page)
				insist(len(page.Messages) == 0, "the search found what is not there")
			}
		})
	})
	s.stop()
	printRate("Body search through "+whole(float64(count))+" messages", rates[0], 1_000_000)
}

func exportRows(r *run) {
	s := r.serve(r.stored(large), launch{}).signIn()
	defer s.kill()
	export := func(path string, lines int) func() float64 {
		return func() float64 {
			return float64(lines) / secondsFor(func() {
				body := s.open(path)
				defer body.Close()
				scanner := bufio.NewScanner(body)
				scanner.Buffer(make([]byte, 256<<10), 1<<20)
				for line := range lines {
					if !scanner.Scan() {
						check(fmt.Errorf("%s ended after %d lines: %w", path, line, cmp.Or(scanner.Err(), io.EOF)))
					}
				}
			})
		}
	}
	const csv, rows = "/api/v1/audit.csv", 1_000_000
	export(csv, r.count(rows/10))()
	short := s.peakMemory()
	printRate("CSV export, rows", r.interleave(export(csv, r.count(rows)))[0], 300_000)
	long := s.peakMemory()
	printRow("CSV export, peak memory for "+r.sized(rows)+" rows", megabytes(long), "a tenth of them: "+megabytes(short),
		times(long/short), "constant: ≤ 1.5 ×", verdict(long <= 1.5*short))
	printRate("JSON Lines export, messages", r.interleave(export("/api/v1/export.jsonl", r.count(100_000)))[0], noTarget)
	s.stop()
}

func killRows(r *run) {
	data := r.stored(tenth)
	before := r.readRecord(data)
	dead := before.states[message.StateDead]
	s := r.serve(data, launch{}).signIn()
	defer s.kill()
	var kills, restores samples
	settle := func(path, state string) float64 {
		return float64(dead) / secondsFor(func() {
			s.post(path, fmt.Appendf(nil, `{"filter":{"state":%q},"reason":"bench","expect":%d}`, state, dead))
		})
	}
	for range r.rounds {
		kills, restores = append(kills, settle("/api/v1/kills", "dead")), append(restores, settle("/api/v1/restores", "killed"))
	}
	s.stop()
	r.verify(data, before, expected{map[message.Kind]int{message.Killed: dead * r.rounds, message.Restored: dead * r.rounds}, message.StateDead, 0})
	printRate("Kill of "+whole(float64(dead))+" dead messages", kills, noTarget)
	printRate("Restore of them", restores, noTarget)
}
