package auth

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// saveEvery is the least time between two writes, however many requests and wrong passwords there are.
	saveEvery = time.Second
	// usesEvery is the least time between two writes of last uses alone.
	usesEvery = time.Minute
	saveLimit = 2 * time.Second
)

// activity saves last uses and wrong passwords in the background, so that no request waits for the writer or can load it.
type activity struct {
	store *ledger.Access
	// server tells this run's counts from those of other nodes and earlier runs.
	server string
	urgent chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	mu    sync.Mutex
	at    message.Instant
	used  map[int64]message.Instant
	wrong map[string]ledger.WrongPasswords
}

func startActivity(store *ledger.Access) *activity {
	ctx, stop := context.WithCancel(context.Background())
	a := &activity{
		store: store, server: rand.Text(), urgent: make(chan struct{}, 1), stop: stop, done: make(chan struct{}),
		used: map[int64]message.Instant{}, wrong: map[string]ledger.WrongPasswords{},
	}
	go a.run(ctx)
	return a
}

func (a *activity) close() {
	a.stop()
	<-a.done
}

func (a *activity) run(ctx context.Context) {
	defer close(a.done)
	defer a.save()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.urgent:
		case <-time.After(usesEvery):
		}
		a.save()
		select {
		case <-ctx.Done():
			return
		case <-time.After(saveEvery):
		}
	}
}

// save keeps last uses that it could not write for the next time. Wrong passwords are still counted in memory.
func (a *activity) save() {
	a.mu.Lock()
	seen := ledger.Activity{Server: a.server, At: a.at, Used: maps.Clone(a.used), Wrong: slices.Collect(maps.Values(a.wrong))}
	clear(a.wrong)
	a.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()
	if len(seen.Used)+len(seen.Wrong) == 0 || a.store.SaveActivity(ctx, seen) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.used, func(id int64, at message.Instant) bool { return seen.Used[id] == at })
}

// noteUse counts a session's use as that of the user or token that started it.
func (s *Service) noteUse(c ledger.Credential) {
	id, a := c.ID, s.activity
	if c.Kind == ledger.CredentialSession {
		id = c.Parent
	}
	if id == 0 || c.Kind == ledger.CredentialLink {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = s.now()
	a.used[id] = a.at
}

func (a *activity) lastUses(ctx context.Context) (map[int64]message.Instant, error) {
	a.mu.Lock()
	unsaved := maps.Clone(a.used)
	a.mu.Unlock()
	uses, err := a.store.LastUses(ctx)
	for id, at := range unsaved {
		uses[id] = max(uses[id], at)
	}
	return uses, err
}

func (a *activity) noteWrong(now message.Instant, key string, c counter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at, a.wrong[key] = now, ledger.WrongPasswords{Counter: hash(key), Tries: c.wrong, Expires: c.until}
	select {
	case a.urgent <- struct{}{}:
	default:
	}
}

// wrongElsewhere sums the other servers' counts under a key, until the first of them expires.
func (a *activity) wrongElsewhere(ctx context.Context, now message.Instant, key string) (sum counter, _ error) {
	counts, err := a.store.WrongPasswordsElsewhere(ctx, hash(key), a.server, now)
	sum.until = now.Add(guessWindow)
	for _, count := range counts {
		sum.tries, sum.until = sum.tries+count.Tries, min(sum.until, count.Expires)
	}
	return sum, err
}
