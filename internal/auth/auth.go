// Package auth says who is calling and what they may do. API tokens, browser
// sessions and one-time sign-in links are random secrets that are shown once.
// They and users' passwords are stored only as hashes.
//
// Nothing is cached, so a change made beside a running server holds at once.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

const maxNameLength = 100

// ErrUnknown marks a secret that was never issued, has expired, or was revoked or spent.
var ErrUnknown = errors.New("no such credential")

// Service issues and checks credentials.
type Service struct {
	store *ledger.Access
	now   func() message.Instant

	// hashMemory is the KiB that hashing a password takes.
	hashMemory uint32
	throttle   *throttle
	backlog    backlog
	activity   *activity
	teams      atomic.Pointer[Teams]
}

// Open opens the credentials in a data folder. A server may be running on it.
func Open(ctx context.Context, dir string) (*Service, error) {
	store, err := ledger.OpenAccess(ctx, dir)
	if err != nil {
		return nil, err
	}
	seen := startActivity(store)
	return &Service{store: store, hashMemory: argonMemory, throttle: newThrottle(seen), activity: seen, now: func() message.Instant { return message.InstantOf(time.Now()) }}, nil
}

// Close saves the last uses, and releases the ledger's file.
func (s *Service) Close() error {
	s.activity.close()
	return s.store.Close()
}

// issue stores a new credential that lasts for life, or for ever if that is zero, and returns its secret.
func (s *Service) issue(ctx context.Context, by actor.Actor, kind ledger.CredentialKind, who actor.Actor, life time.Duration) (string, error) {
	secret := newSecret(kind)
	credential, err := s.newCredential(kind, who, hash(secret), life)
	if err != nil {
		return "", err
	}
	// Someone who acts with a role is known by name, and has seen the secret.
	if by.Role != "" {
		credential.Name = by.Lend(credential.Name)
	}
	if err := s.store.Add(ctx, by, credential); err != nil {
		return "", err
	}
	return secret, nil
}

func (s *Service) newCredential(kind ledger.CredentialKind, who actor.Actor, hash []byte, life time.Duration) (ledger.Credential, error) {
	name, nameErr := cleanName(who.Name)
	grant, roleErr := s.grantOf(kind, who)
	credential := ledger.Credential{Kind: kind, Name: name, Grant: grant, Created: s.now(), Hash: hash}
	if life != 0 {
		credential.Expires = credential.Created.Add(life)
	}
	return credential, cmp.Or(nameErr, roleErr)
}

func (s *Service) find(ctx context.Context, kind ledger.CredentialKind, hash []byte) (ledger.Credential, error) {
	credential, err := s.store.Find(ctx, kind, hash, s.now())
	if errors.Is(err, ledger.ErrNotFound) {
		err = ErrUnknown
	}
	return credential, err
}

func (s *Service) identify(ctx context.Context, kind ledger.CredentialKind, secret string) (actor.Actor, error) {
	credential, err := s.find(ctx, kind, hash(secret))
	if err != nil {
		return actor.Actor{}, err
	}
	s.noteUse(credential)
	return s.actorOf(credential), nil
}

// identityOf is who a credential was made for, whatever the configuration says now.
func identityOf(c ledger.Credential) actor.Actor {
	return actor.Actor{Name: c.Name, Role: c.Grant.Role, Teams: c.Grant.Teams}
}

// newSecret has 128 random bits. A token's prefix lets secret scanners and people recognise it.
func newSecret(kind ledger.CredentialKind) string {
	if kind == ledger.CredentialToken {
		return "trk_" + rand.Text()
	}
	return rand.Text()
}

// hash needs no salt or stretching, because secrets are random. It forgives the space that comes with a paste.
func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	return sum[:]
}

func cleanName(name string) (string, error) {
	name = norm.NFC.String(strings.TrimSpace(name))
	switch {
	case name == "":
		return "", refusal.BadField("name", "the name is empty; audit records need one")
	case utf8.RuneCountInString(name) > maxNameLength:
		return "", refusal.BadField("name", "the name is longer than the limit of %d characters", maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "", refusal.BadField("name", "the name %q has characters that cannot be shown", name)
	}
	return name, nil
}
