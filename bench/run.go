package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"time"
)

// familyTimeout ends a family that hangs.
const familyTimeout = 20 * time.Minute

// failure is the panic with which a measurement gives up, as a test does with Fatal.
type failure struct{ err error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func insist(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf(format, args...))
	}
}

// attempt returns the error with which work gave up, if it did.
func attempt(work func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.err
		default:
			panic(p)
		}
	}()
	work()
	return nil
}

// run is one family's turn. Its context ends at its first failure.
type run struct {
	*suite
	ctx     context.Context
	fail    context.CancelCauseFunc
	family  string
	spawned sync.WaitGroup
	// made has the digest of each body that the family has made.
	made map[[sha256.Size]byte]bool
}

func (s *suite) try(ctx context.Context, family string, measure func(*run)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(float64(familyTimeout)*max(s.scale, 1)))
	defer cancel()
	r := &run{suite: s, family: strings.Split(family, ",")[0], made: map[[sha256.Size]byte]bool{}}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.spawned.Wait()
	defer r.fail(nil)
	// Either may be the cause of the other, so both are shown.
	err := attempt(func() { measure(r) })
	return errors.Join(err, context.Cause(r.ctx))
}

// spawn runs work in the background, and returns a function that waits for it.
func (r *run) spawn(work func()) (wait func()) {
	done := make(chan struct{})
	r.spawned.Go(func() {
		defer close(done)
		if err := attempt(work); err != nil {
			r.fail(err)
		}
	})
	return func() {
		select {
		case <-done:
		case <-r.ctx.Done():
		}
		check(r.ctx.Err())
	}
}

// await polls for a condition, for two minutes at most.
func (r *run) await(what string, every time.Duration, met func() bool) {
	for start := time.Now(); !met(); time.Sleep(every) {
		check(r.ctx.Err())
		insist(time.Since(start) < 2*time.Minute, "gave up waiting for %s", what)
	}
}

func (r *run) count(full int) int { return max(int(float64(full)*r.scale), 1) }

func (r *run) duration(full time.Duration) time.Duration {
	return time.Duration(float64(full) * max(r.scale, 0.1))
}

// name is new each time. Only the family's own goroutine may call it.
func (r *run) name(kind string) string {
	r.named++
	return fmt.Sprintf("%s-%s-%d", r.family, kind, r.named)
}

func (r *run) folder() string { return filepath.Join(r.work, r.name("data")) }

func (r *run) freeAddress() string {
	listener := must(new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// profile starts a CPU profile of this process, if profiles were asked for.
func (r *run) profile() (stop func()) {
	if r.profiles == "" {
		return func() {}
	}
	file := must(os.Create(filepath.Join(r.profiles, r.name("package")+".prof")))
	check(pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		check(file.Close())
	}
}

// interleave runs each side once a round, starting each round with another, so that a drift in the machine favours none.
func (r *run) interleave(sides ...func() pace) []paces {
	results := make([]paces, len(sides))
	for round := range r.rounds {
		for turn := range sides {
			side := (round + turn) % len(sides)
			runtime.GC()
			results[side] = append(results[side], sides[side]())
		}
	}
	return results
}

func secondsFor(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}
