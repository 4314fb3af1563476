package auth

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	guessWindow = 5 * time.Minute
	// Nothing counts failures by name alone: anyone could then lock that person out.
	triesPerName    = 5
	triesPerAddress = 30
	maxCounters     = 50_000
	// hashWait is how long a try waits for its turn to be hashed.
	hashWait = 5 * time.Second
)

// TooManyError refuses a sign-in without checking its password.
type TooManyError struct{ Wait time.Duration }

func (e *TooManyError) Error() string { return fmt.Sprintf("too many tries; wait %v", e.Wait) }

// caller is who is trying: how many failures each of their counters allows, and whether their browser is known.
type caller struct {
	allowed map[string]int
	known   bool
}

// callerOf counts by the user's id, which a reset changes.
func callerOf(try Attempt, user int64, known bool) caller {
	if known {
		return caller{map[string]int{fmt.Sprint("mark ", user, try.Mark): triesPerName}, true}
	}
	network := try.Address
	// One IPv6 customer has a whole /64.
	if address, err := netip.ParseAddr(network); err == nil && address.Unmap().Is6() {
		network = netip.PrefixFrom(address, 64).Masked().String()
	}
	return caller{allowed: map[string]int{
		"address " + network: triesPerAddress,
		fmt.Sprintf("name %s %d %x", network, user, hash(foldName(try.Name))): triesPerName,
	}}
}

type counter struct {
	tries int
	until message.Instant
}

// throttle limits wrong passwords, and the work that they cause.
type throttle struct {
	mu       sync.Mutex
	counters map[string]*counter
	// One hash runs at a time for unknown browsers and one for known browsers, so a flood neither starves recording nor delays the latter.
	turns map[bool]chan struct{}
}

func newThrottle() *throttle {
	return &throttle{counters: map[string]*counter{}, turns: map[bool]chan struct{}{false: make(chan struct{}, 1), true: make(chan struct{}, 1)}}
}

// attempt runs check if the caller has a try left. The try is charged first, so that parallel ones gain nothing.
func (g *throttle) attempt(ctx context.Context, now message.Instant, who caller, check func() bool) (bool, error) {
	charged, err := g.charge(now, who)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, hashWait)
	defer cancel()
	select {
	case g.turns[who.known] <- struct{}{}:
		defer func() { <-g.turns[who.known] }()
		if !check() {
			return false, nil
		}
	case <-ctx.Done():
		err = &TooManyError{hashWait}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range charged {
		c.tries--
	}
	return err == nil, err
}

func (g *throttle) charge(now message.Instant, who caller) ([]*counter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, allowed := range who.allowed {
		if c := g.counters[key]; c != nil && c.until > now && c.tries >= allowed {
			return nil, &TooManyError{c.until.Time().Sub(now.Time())}
		}
	}
	g.makeRoom(now)
	var charged []*counter
	for key := range who.allowed {
		if c := g.counters[key]; c == nil || c.until <= now {
			g.counters[key] = &counter{until: now.Add(guessWindow)}
		}
		g.counters[key].tries++
		charged = append(charged, g.counters[key])
	}
	return charged, nil
}

// makeRoom forgets counters at random if it must, because refusing newcomers would lock everyone out.
func (g *throttle) makeRoom(now message.Instant) {
	if len(g.counters) < maxCounters {
		return
	}
	maps.DeleteFunc(g.counters, func(_ string, c *counter) bool { return c.until <= now })
	maps.DeleteFunc(g.counters, func(string, *counter) bool { return len(g.counters) > maxCounters*9/10 })
}
