package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/postgresnode"
)

// addedDelay stands for a database in another zone.
const addedDelay = time.Millisecond

// database is a private PostgreSQL. Its settings are the defaults, but for the memory and log of a small server.
type database struct {
	*run
	node *postgresnode.Node
	// delayed is the address of a relay that holds what a client sends for addedDelay.
	delayed string
}

func (r *run) startDatabase() (d *database, stop func()) {
	d = &database{run: r, node: must(postgresnode.Start(r.ctx, postgresnode.Options{Settings: []string{"shared_buffers=1GB", "max_wal_size=8GB"}}))}
	listener := must(new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0"))
	d.delayed = listener.Addr().String()
	r.spawn(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.spawn(func() { d.relay(client) })
		}
	})
	return d, func() { check(listener.Close()); check(d.node.Stop()) }
}

func (d *database) relay(client net.Conn) {
	defer client.Close()
	server := must(new(net.Dialer).DialContext(d.ctx, "tcp", d.node.Addr()))
	defer server.Close()
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	d.spawn(func() {
		defer client.Close()
		_, _ = io.Copy(client, server) // Either side may close first.
	})
	d.spawn(func() {
		defer close(pieces)
		for buffer := make([]byte, 256<<10); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(addedDelay)}
		}
	})
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = server.Write(p.data) // The copy above sees the end.
	}
}

// create returns the URLs of a new database, near and delayed.
func (d *database) create() (near, far string, drop func()) {
	name := strings.ReplaceAll(d.name("ledger"), "-", "_")
	check(postgresnode.Exec(d.ctx, d.node.URL(), "CREATE DATABASE "+name))
	location := must(url.Parse(d.node.URL()))
	location.Path = "/" + name
	near, location.Host = location.String(), d.delayed
	return near, location.String(), func() { check(postgresnode.Exec(d.ctx, d.node.URL(), "DROP DATABASE "+name+" WITH (FORCE)")) }
}

// compare measures the same work on SQLite, on PostgreSQL, and on that with the added delay.
func (d *database) compare(name string, target float64, measure func(location string) pace) {
	rates := d.interleave(func() pace {
		data := d.folder()
		defer os.RemoveAll(data)
		return measure(data)
	}, func() pace {
		near, _, drop := d.create()
		defer drop()
		return measure(near)
	}, func() pace {
		_, far, drop := d.create()
		defer drop()
		return measure(far)
	})
	printRates(name+", on PostgreSQL", rates[1], "SQLite", rates[0], target)
	printRates(name+", on PostgreSQL 1 ms away", rates[2], "SQLite", rates[0], noTarget)
}

func postgresRows(r *run) {
	d, stop := r.startDatabase()
	defer stop()
	w, count := r.workload(typical()), r.count(250_000)
	d.compare("Ledger alone", 0.7, func(location string) pace {
		stop := r.profile()
		rate := r.fill(location, w, fewQueues(), count, false)
		stop()
		r.verify(location, record{}, consumed(count, 1))
		return rate
	})
	tapped := func(more extent, confirms int) func(string) pace {
		return func(location string) pace {
			sent, rate := r.tapInto(location, w, more, r.outstanding(confirms), launch{})
			r.verify(location, record{}, consumed(sent, 1))
			return rate
		}
	}
	d.compare("Wire tap, confirms and acks", 0.85, tapped(r.lasting(trial), window))
	d.compare("Wire tap, one publisher waiting on each confirm", noTarget, tapped(r.lasting(1500*time.Millisecond), 1))
}

func postgresPageRows(r *run) {
	d, stop := r.startDatabase()
	defer stop()
	near, far, drop := d.create()
	defer drop()
	w, nearby, delayed := r.workload(typical()), map[string]samples{}, map[string]samples{}
	r.build(near, r.count(large))
	r.interleave(r.browse(w, near, large, nearby), r.browse(w, far, large, delayed))
	for _, call := range calls() {
		shown := func(s samples) string { return fmt.Sprintf("%s; p95 %s", millis(s.median()), millis(s.p95())) }
		met := verdict(nearby[call].p95() <= 0.1)
		if strings.Contains(call, "q=absent") {
			met = "one step of a search"
		}
		printRow(callName(call)+" at "+r.sized(large)+", on PostgreSQL", shown(nearby[call]), "1 ms away: "+shown(delayed[call]), "", "p95 ≤ 100 ms", met)
	}
}
