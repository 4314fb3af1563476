package auth

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	maxBacklog   = 1000
	catchUpEvery = time.Second
)

// backlog holds the sign-ins and sign-outs that the ledger could not store.
// A full disk is a reason to be paged, so it must not keep anyone out.
type backlog struct {
	mu      sync.Mutex
	started []*ledger.SignIn
	// ended holds the hashes of sessions.
	ended [][]byte
	// busy is set while one caller is storing, and tried is when the last one did.
	busy  bool
	tried message.Instant
}

// start reports whether it took the sign-in.
func (b *backlog) start(in ledger.SignIn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.started) >= maxBacklog || b.holdsLink(in.With) {
		return false
	}
	b.started = append(b.started, &in)
	return true
}

// spent reports whether a credential is a link that a waiting sign-in has used.
func (b *backlog) spent(with ledger.Credential) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.holdsLink(with)
}

func (b *backlog) holdsLink(with ledger.Credential) bool {
	return with.Kind == ledger.CredentialLink && slices.ContainsFunc(b.started, func(in *ledger.SignIn) bool { return in.With.ID == with.ID })
}

func (b *backlog) end(hash []byte) {
	if _, ended := b.find(hash, 0); ended {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = append(b.ended, hash)
}

func (b *backlog) find(hash []byte, now message.Instant) (waiting *ledger.SignIn, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, in := range b.started {
		if bytes.Equal(in.Session.Hash, hash) && in.Session.Expires > now {
			waiting = in
		}
	}
	return waiting, slices.ContainsFunc(b.ended, func(h []byte) bool { return bytes.Equal(h, hash) })
}

// catchUp stores the backlog, oldest first, for as long as the ledger takes it.
func (s *Service) catchUp(ctx context.Context) {
	b, now := &s.backlog, s.now()
	b.mu.Lock()
	if b.busy || len(b.started)+len(b.ended) == 0 || now < b.tried.Add(catchUpEvery) {
		b.mu.Unlock()
		return
	}
	b.busy = true
	started, ended := b.started, b.ended
	b.mu.Unlock()

	ctx = context.WithoutCancel(ctx)
	var starts, ends int
	for ; starts < len(started); starts++ {
		if err := s.store.StartSession(ctx, *started[starts]); err != nil && !errors.Is(err, ledger.ErrNotFound) {
			break
		}
	}
	for starts == len(started) && ends < len(ended) && s.store.EndSession(ctx, ended[ends], now) == nil {
		ends++
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.started, b.ended, b.busy, b.tried = b.started[starts:], b.ended[ends:], false, s.now()
}
