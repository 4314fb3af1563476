package consumer

import (
	"strings"
	"testing"
	"time"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"name of a queue":                 func(o *Options) { o.Queue = "" },
		"needs a handler":                 func(o *Options) { o.Handle = nil },
		"the queue's name":                func(o *Options) { o.Queue = strings.Repeat("q", 256) },
		"Concurrency must be from 1":      func(o *Options) { o.Concurrency = -1 },
		"Prefetch must be from 8":         func(o *Options) { o.Concurrency, o.Prefetch = 8, 4 },
		"to 65535, not 70000":             func(o *Options) { o.Prefetch = 70000 },
		"MaxPrefetch must be from 10":     func(o *Options) { o.Prefetch, o.MaxPrefetch = 10, 5 },
		"Attempts must be from 1":         func(o *Options) { o.Attempts = -1 },
		"RetryDelay must be at least 1ms": func(o *Options) { o.RetryDelay = 5 },
		"use at most 20":                  func(o *Options) { o.Attempts = 100 },
		"use at most 1":                   func(o *Options) { o.RetryDelay = time.Hour },
	} {
		options := Options{Queue: "work", Handle: make(gate).pass}
		spoil(&options)
		if _, err := new(Group).New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNextPrefetch(t *testing.T) {
	options := Options{Prefetch: 10, MaxPrefetch: 500}
	for _, c := range []struct{ current, depth, consumers, want int }{
		{10, 600, 3, 100},
		{100, 1100, 3, 100},
		{100, 350, 3, 100},
		{100, 300, 3, 50},
		{400, 1_000_000, 1, 500},
		{15, 0, 0, 10},
	} {
		if got := options.nextPrefetch(c.current, c.depth, c.consumers); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
