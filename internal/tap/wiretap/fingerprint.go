package wiretap

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/tracker/tracker/internal/message"
)

// fingerprinter makes fingerprints. Its seed is secret, so that no client can choose two names that have the same.
type fingerprinter struct{ seed maphash.Seed }

func (p fingerprinter) of(number uint64, names [4]string) uint64 {
	return maphash.Comparable(p.seed, struct {
		number uint64
		names  [4]string
	}{number, names})
}

func (p fingerprinter) id(id message.ID) uint64 { return maphash.Comparable(p.seed, id) }

func (p fingerprinter) content(messageID string, body message.BodySum) uint64 {
	return p.of(uint64(body), [4]string{messageID})
}

func (p fingerprinter) queued(vhost, queue string, content uint64) uint64 {
	return p.of(content, [4]string{vhost, queue})
}

func (p fingerprinter) publish(vhost, exchange, key, messageID string, body message.BodySum) uint64 {
	return p.of(uint64(body), [4]string{vhost, exchange, key, messageID})
}

// idCacheSize is how many of its latest ids an idCache is sure to have. It keeps at most twice as many.
const idCacheSize = 100_000

// idCache finds messages by fingerprint, and forgets the oldest. It is safe for concurrent use.
type idCache struct {
	mu           sync.Mutex
	older, newer map[uint64][]message.ID
	added        int
}

func (r *idCache) put(fingerprint uint64, id message.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.added%idCacheSize == 0 {
		r.older, r.newer = r.newer, map[uint64][]message.ID{}
	}
	r.added++
	r.newer[fingerprint] = append(r.newer[fingerprint], id)
}

// take removes and returns the first id with this fingerprint, or all of them.
// If before is set, it stops at an id that was not issued before that one.
func (r *idCache) take(fingerprint uint64, before message.ID, all bool) (taken []message.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, generation := range [...]map[uint64][]message.ID{r.older, r.newer} {
		ids := generation[fingerprint]
		for len(ids) > 0 && (all || taken == nil) && (before.IsZero() || bytes.Compare(ids[0][:], before[:]) < 0) {
			taken, ids = append(taken, ids[0]), ids[1:]
			if generation[fingerprint] = ids; len(ids) == 0 {
				delete(generation, fingerprint)
			}
		}
	}
	return taken
}
