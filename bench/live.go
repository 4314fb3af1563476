package main

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker"
)

const (
	dashboards = 100
	// probeRate is how many marked messages are sent each second. It is no multiple of the pages' own rhythm.
	probeRate = 17
)

func liveRows(r *run) {
	w, delays := r.workload(typical()), &probeLatencies{}
	rates := r.interleave(r.watched(w, dashboards, delays), r.watched(w, 0, delays))
	p95 := delays.seconds.p95()
	printRow("Event to screen at full rate, 100 open dashboards", millis(delays.seconds.median())+"; p95 "+millis(p95), "", "", "p95 ≤ 100 ms", verdict(p95 <= 0.1))
	printRates("Recording with 100 open dashboards", rates[0], "none open", rates[1], 0.9)
}

// probeLatencies are the times from publishing a probe to its first frame on each dashboard that lists the probes.
type probeLatencies struct {
	mu      sync.Mutex
	seconds samples
}

func (s *probeLatencies) add(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seconds = append(s.seconds, delay.Seconds())
}

func (s *probeLatencies) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seconds)
}

// watched records at full rate. A third each of the dashboards show the overview, every message, and the probes.
func (r *run) watched(w *workload, open int, delays *probeLatencies) func() pace {
	return func() pace {
		data, probes := r.folder(), r.route(w, nil)
		defer os.RemoveAll(data)
		defer probes.Close()
		s := r.serve(data, launch{}).signIn()
		defer s.kill()
		seen := delays.count()
		for i := range open {
			switch i % 3 {
			case 0:
				defer s.watch(nil, "nav?section=overview", "needs", "states", "charts", "notices").Close()
			case 1:
				defer s.watch(nil, "nav?section=messages", "rows").Close()
			default:
				defer s.watch(delays, "nav?section=messages", "rows?exchange="+probes.exchange).Close()
			}
		}
		var stopped atomic.Bool
		var probed int
		wait := r.spawn(func() {
			probed, _ = r.flow(probes, paced(probeRate, &stopped), stamping(r.confirming(s.tap, window)), r.acking(s.tap))
		})
		sent, rate := r.flowAt(s.tap, w, r.lasting(trial), r.outstanding(window))
		stopped.Store(true)
		wait()
		r.await("every probe on every screen", 10*time.Millisecond, func() bool { return delays.count() == seen+probed*(open/3) })
		s.stop()
		r.verify(data, record{}, consumed(sent+probed, 1))
		return rate
	}
}

func stamping(publish publisher) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		publish(func(yield func(tracker.Message) bool) {
			messages(func(m tracker.Message) bool {
				m.MessageId = fmt.Sprint("probe-", time.Now().UnixMicro())
				return yield(m)
			})
		})
	}
}

// watch opens a page's websocket, and reads it until it closes.
func (s *server) watch(delays *probeLatencies, views ...string) io.Closer {
	socket, response, err := websocket.DefaultDialer.DialContext(s.ctx, "ws"+s.url[len("http"):]+"/ws", http.Header{"Authorization": {"Bearer " + s.token}})
	check(err)
	check(response.Body.Close())
	check(socket.WriteJSON(map[string][]string{"views": views}))
	s.spawn(func() {
		stamp, newest := regexp.MustCompile(`probe-(\d{16})`), int64(0)
		var text bytes.Buffer
		for {
			text.Reset()
			_, frame, err := socket.NextReader()
			insist(!websocket.IsCloseError(err, websocket.ClosePolicyViolation), "a dashboard was refused: %v", err)
			if err != nil {
				return
			}
			if _, err := text.ReadFrom(frame); err != nil || delays == nil {
				continue
			}
			// Rows are newest first, so the rest of the frame has been seen once one of them has.
			arrived, known, last := time.Now(), newest, int64(0)
			for rest := text.Bytes(); ; {
				match := stamp.FindSubmatchIndex(rest)
				if match == nil {
					break
				}
				sent := must(strconv.ParseInt(string(rest[match[2]:match[3]]), 10, 64))
				if sent <= known {
					break
				}
				if sent != last {
					delays.add(arrived.Sub(time.UnixMicro(sent)))
				}
				newest, last, rest = max(newest, sent), sent, rest[match[1]:]
			}
		}
	})
	return socket
}
