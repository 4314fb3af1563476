package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/url"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/api"
)

// searchRow follows a search's pages to the end, since each call gives up after a while.
func searchRow(r *run) {
	data := r.stored(tenth)
	count := r.readRecord(data).messages()
	s := r.serve(data, launch{}).signIn()
	defer s.kill()
	var oldest api.Messages
	decode(s.get("/api/v1/messages?cursor=2"), &oldest)
	insist(len(oldest.Messages) == 1, "there is no first message")
	search := func(text string, want int) func() pace {
		return func() pace {
			found := 0
			rate := paceOf(count, func() {
				for page, first := (api.Messages{}), true; first || page.Next != ""; first = false {
					decode(s.get("/api/v1/messages?q="+url.QueryEscape(text)+"&cursor="+page.Next), &page)
					found += len(page.Messages)
				}
			})
			insist(found == want, "the search for %s found %d, not %d", text, found, want)
			return rate
		}
	}
	// Only the last message to be read has the first text. Every body has each word of the second, and none has them in this order.
	rates := r.interleave(search(oldest.Messages[0].MessageID[1:], 1), search(`"placed":"EUR"`, 0))
	s.stop()
	printRate("Body search through "+whole(float64(count))+" messages", rates[0], 1_000_000)
	printRate("Body search for a phrase whose every word is in every body", rates[1], noTarget)
}

func exportRows(r *run) {
	s := r.serve(r.stored(large), launch{}).signIn()
	defer s.kill()
	export := func(path string, lines int) func() pace {
		return func() pace {
			return paceOf(lines, func() {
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
	printRate("JSON Lines export, messages", r.interleave(export("/api/v1/export.jsonl", r.count(100_000)))[0], 200_000)
	s.stop()
}

func killRows(r *run) {
	data := r.stored(tenth)
	before := r.readRecord(data)
	dead := before.states[message.StateDead]
	s := r.serve(data, launch{}).signIn()
	defer s.kill()
	var kills, restores paces
	settle := func(path, state string) pace {
		return paceOf(dead, func() {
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
