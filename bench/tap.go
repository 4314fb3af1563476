package main

import (
	"bytes"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/ledger"
)

// trial is how long a side of a headline row publishes in each round.
const trial = 4 * time.Second

// client makes the same publisher for the broker's URL or the tap's.
type client func(url string) publisher

func (r *run) outstanding(confirms int) client {
	return func(url string) publisher { return r.confirming(url, confirms) }
}

func (r *run) flowAt(url string, w *workload, more extent, publish client) (sent int, rate pace) {
	to := r.route(w, nil)
	defer to.Close()
	return r.flow(to, more, publish(url), r.acking(url))
}

func (r *run) direct(w *workload, more extent, publish client) func() pace {
	return func() pace {
		_, rate := r.flowAt(r.node.URL(), w, more, publish)
		return rate
	}
}

func (r *run) tapped(w *workload, more extent, publish client, how launch) func() pace {
	return func() pace {
		data := r.folder()
		defer os.RemoveAll(data)
		sent, rate := r.tapInto(data, w, more, publish, how)
		r.verify(data, record{}, consumed(sent, w.queues))
		return rate
	}
}

func (r *run) tapInto(data string, w *workload, more extent, publish client, how launch) (sent int, rate pace) {
	s := r.serve(data, how)
	defer s.kill()
	before := cpuSeconds(s.process)
	if sent, rate = r.flowAt(s.tap, w, more, publish); how.cpu != nil {
		*how.cpu = append(*how.cpu, (cpuSeconds(s.process)-before)/float64(sent))
	}
	s.stop()
	return sent, rate
}

// firehose has the broker trace to a queue whose consumer throws the traces away, which is the least that tracing can cost.
func (r *run) firehose(w *workload, more extent) func() pace {
	return func() pace {
		r.manage(http.MethodPut, "/vhosts/%2F", `{"tracing":true}`)
		defer r.manage(http.MethodPut, "/vhosts/%2F", `{"tracing":false}`)
		c := dial(r.node.URL())
		defer c.Close()
		queue := must(c.QueueDeclare("", false, true, true, false, nil)).Name
		check(c.QueueBind(queue, "#", "amq.rabbitmq.trace", false, nil))
		traces := must(c.Consume(queue, "", true, false, false, false, nil))
		var traced atomic.Int64
		r.spawn(func() {
			for range traces {
				traced.Add(1)
			}
		})
		sent, rate := r.flowAt(r.node.URL(), w, more, r.outstanding(window))
		r.await("a trace of each publish and delivery", time.Millisecond, func() bool { return int(traced.Load()) >= 2*sent })
		return rate
	}
}

func tapRows(r *run) {
	w, more, publish := r.workload(typical()), r.lasting(trial), r.outstanding(window)
	var ours, floor samples
	rates := r.interleave(r.tapped(w, more, publish, launch{cpu: &ours}), r.direct(w, more, publish), r.firehose(w, more), r.proxied(w, more, publish, &floor))
	printRates("Wire tap, confirms and acks", rates[0], "direct", rates[1], noTarget)
	printRates("Wire tap, confirms and acks", rates[0], "HAProxy", rates[3], 0.9)
	printRates("Wire tap, confirms and acks", rates[0], "firehose", rates[2], 2.2)
	ratio := ours.median() / floor.median()
	printRow("Wire tap, CPU for each message", micros(ours.median()), "HAProxy: "+micros(floor.median()), times(ratio), "≤ 2 ×", verdict(ratio <= 2))
}

func singleRow(r *run) {
	w, more, publish := r.workload(typical()), r.lasting(trial), r.outstanding(1)
	rates := r.interleave(r.tapped(w, more, publish, launch{}), r.direct(w, more, publish))
	printRates("Wire tap, one publisher waiting on each confirm", rates[0], "direct", rates[1], 0.75)
}

// batching sends a batch and then waits: for its confirms, or for the commit of its transaction.
func (r *run) batching(transactions bool) client {
	return func(url string) publisher {
		return func(messages iter.Seq[tracker.Message]) {
			c := dial(url)
			defer c.Close()
			if !transactions {
				check(c.Confirm(false))
				batches(messages, func(batch []tracker.Message) { pipeline(slices.Values(batch), len(batch), c.send, r.awaitConfirm) })
				return
			}
			check(c.Tx())
			batches(messages, func(batch []tracker.Message) {
				for _, m := range batch {
					c.send(m)
				}
				check(c.TxCommit())
			})
		}
	}
}

func confirmRows(r *run) {
	w, more := r.workload(typical()), r.lasting(700*time.Millisecond)
	for _, mode := range []struct {
		name    string
		publish client
		// method is the Go publisher's, which has no transactions.
		method  string
		through func(*tracker.Publisher) publisher
	}{
		{"single confirms", r.outstanding(1), "Publish", r.publishEach},
		{"confirms in batches of 100", r.batching(false), "PublishBatch", r.publishBatch},
		{"asynchronous confirms", r.outstanding(window), "PublishAsync", r.publishAsync},
		{"transactions of 100", r.batching(true), "", nil},
	} {
		sides := []func() pace{r.direct(w, more, mode.publish), r.tapped(w, more, mode.publish, launch{})}
		if mode.through != nil {
			sides = append(sides, r.embedded(w, more, mode.through, true))
		}
		rates := r.interleave(sides...)
		printRates("Wire tap, "+mode.name, rates[1], "direct", rates[0], noTarget)
		if mode.through != nil {
			printRates("Go package, "+mode.name+" (`"+mode.method+"`)", rates[2], "plain", rates[0], noTarget)
		}
	}
}

// slowDiskRows has strace hold back the return of each of the server's syncs. Its seccomp filter leaves other calls at full speed.
func slowDiskRows(r *run) {
	w, more, log := r.workload(typical()), r.lasting(1500*time.Millisecond), filepath.Join(r.work, "syncs")
	slow := launch{under: []string{
		"strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", log, "-e", "signal=none",
		"-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:delay_exit=5000",
	}}
	measure := func(name string, publish client) {
		rates := r.interleave(r.tapped(w, more, publish, slow), r.direct(w, more, publish))
		insist(bytes.Contains(must(os.ReadFile(log)), []byte("DELAYED")), "strace delayed no sync")
		printRates("Wire tap on a disk that syncs in 5 ms, "+name, rates[0], "direct", rates[1], noTarget)
	}
	measure("confirms and acks", r.outstanding(window))
	measure("waiting on each confirm", r.outstanding(1))
}

func diskRow(r *run) {
	w, data := r.workload(typical()), r.folder()
	defer os.RemoveAll(data)
	sent, _ := r.tapInto(data, w, exactly(r.count(100_000)), r.outstanding(window), launch{})
	r.verify(data, record{}, consumed(sent, 1))
	var disk, bodies float64
	for _, file := range must(filepath.Glob(filepath.Join(data, ledger.FileName+"*"))) {
		disk += float64(must(os.Stat(file)).Size()) / float64(sent)
	}
	for i := range sent {
		bodies += float64(len(w.bodies[i%len(w.bodies)])) / float64(sent)
	}
	printRow("Disk for each message, typical JSON", whole(disk)+" B", "body: "+whole(bodies)+" B", times(disk/bodies), "≤ 0.55 ×", verdict(disk <= 0.55*bodies))
}
