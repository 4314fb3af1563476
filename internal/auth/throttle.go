package auth

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/actor"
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

// callerOf counts by the user's salted hash, which a reset changes.
func callerOf(try Attempt, user []byte, known bool) caller {
	if known {
		return caller{map[string]int{fmt.Sprintf("mark %s %s", user, try.Mark): triesPerName}, true}
	}
	network := try.Address
	// One IPv6 customer has a whole /64.
	if address, err := netip.ParseAddr(network); err == nil && address.Unmap().Is6() {
		network = netip.PrefixFrom(address, 64).Masked().String()
	}
	// People type their password as the name by mistake, and counters are stored, so little of the name's hash is used.
	return caller{allowed: map[string]int{
		"address " + network: triesPerAddress,
		fmt.Sprintf("name %s %s %x", network, user, hash(actor.FoldName(try.Name))[:2]): triesPerName,
	}}
}

type counter struct {
	// tries includes those being checked, and wrong does not.
	tries, wrong int
	until        message.Instant
}

// throttle limits wrong passwords, and the work that they cause. It also counts those that other servers have saved.
type throttle struct {
	shared   *activity
	mu       sync.Mutex
	counters map[string]*counter
	// One hash runs at a time for unknown browsers and one for known browsers, so a flood neither starves recording nor delays the latter.
	turns map[bool]chan struct{}
}

func newThrottle(shared *activity) *throttle {
	return &throttle{shared: shared, counters: map[string]*counter{}, turns: map[bool]chan struct{}{false: make(chan struct{}, 1), true: make(chan struct{}, 1)}}
}

// attempt runs check if the caller has a try left. The try is charged first, so that parallel ones gain nothing.
func (g *throttle) attempt(ctx context.Context, now message.Instant, who caller, check func() bool) (bool, error) {
	elsewhere := map[string]counter{}
	for key := range who.allowed {
		// If the ledger cannot say, this server's own counts still hold.
		elsewhere[key], _ = g.shared.wrongElsewhere(ctx, now, key)
	}
	charged, err := g.charge(now, who, elsewhere)
	if err != nil {
		return false, err
	}
	var right bool
	ctx, cancel := context.WithTimeout(ctx, hashWait)
	defer cancel()
	select {
	case g.turns[who.known] <- struct{}{}:
		defer func() { <-g.turns[who.known] }()
		right = check()
	case <-ctx.Done():
		err = &TooManyError{hashWait}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, c := range charged {
		if right || err != nil {
			c.tries--
		} else {
			c.wrong++
			g.shared.noteWrong(now, key, *c)
		}
	}
	return right, err
}

func (g *throttle) charge(now message.Instant, who caller, elsewhere map[string]counter) (map[string]*counter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, allowed := range who.allowed {
		sum := elsewhere[key]
		if c := g.counters[key]; c != nil && c.until > now {
			sum.tries, sum.until = sum.tries+c.tries, min(sum.until, c.until)
		}
		if sum.tries >= allowed {
			return nil, &TooManyError{sum.until.Time().Sub(now.Time())}
		}
	}
	g.makeRoom(now)
	charged := map[string]*counter{}
	for key := range who.allowed {
		if c := g.counters[key]; c == nil || c.until <= now {
			g.counters[key] = &counter{until: now.Add(guessWindow)}
		}
		g.counters[key].tries++
		charged[key] = g.counters[key]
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
