package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
)

const (
	// SessionLife is long so that someone who has just been paged is not asked to sign in.
	SessionLife = 30 * 24 * time.Hour
	// LinkLife is how long an unused sign-in link works.
	LinkLife = time.Hour
)

// ErrPublisher marks an attempt to sign in to the dashboard with a role that can see nothing there.
var ErrPublisher = errors.New("the publisher role is for applications and cannot sign in; use viewer, operator or admin")

// CreateLink returns the code of a link that signs one browser in, once, within LinkLife.
func (s *Service) CreateLink(ctx context.Context, by Issuer, who Identity) (string, error) {
	if who.Role == Publisher {
		return "", ErrPublisher
	}
	return s.issue(ctx, by, ledger.CredentialLink, who, LinkLife)
}

// IdentifyLink returns who a link would sign in, or ErrUnknown. It does not spend the link.
func (s *Service) IdentifyLink(ctx context.Context, code string) (Identity, error) {
	return s.identify(ctx, ledger.CredentialLink, code)
}

// SignInWithLink spends a link and returns a new session's secret, or ErrUnknown.
func (s *Service) SignInWithLink(ctx context.Context, code, source string) (string, error) {
	return s.startSession(ctx, ledger.CredentialLink, code, source)
}

// SignInWithToken returns the secret of a new session that ends if the token is revoked, or ErrUnknown.
func (s *Service) SignInWithToken(ctx context.Context, token, source string) (string, error) {
	who, err := s.IdentifyToken(ctx, token)
	if err != nil {
		return "", err
	}
	if who.Role == Publisher {
		return "", ErrPublisher
	}
	return s.startSession(ctx, ledger.CredentialToken, token, source)
}

func (s *Service) startSession(ctx context.Context, kind ledger.CredentialKind, secret, source string) (string, error) {
	session, now := newSecret(ledger.CredentialSession), s.now()
	err := s.store.StartSession(ctx, ledger.SignIn{
		With: kind, Hash: hash(secret), SessionHash: hash(session), At: now, Expires: now.Add(SessionLife), Source: source,
	})
	if errors.Is(err, ledger.ErrNotFound) {
		return "", ErrUnknown
	} else if err != nil {
		return "", err
	}
	return session, nil
}

// IdentifySession returns who a session stands for, or ErrUnknown.
func (s *Service) IdentifySession(ctx context.Context, secret string) (Identity, error) {
	return s.identify(ctx, ledger.CredentialSession, secret)
}

// SignOut ends a session, if it has not ended already.
func (s *Service) SignOut(ctx context.Context, secret string) error {
	return s.store.EndSession(ctx, hash(secret), s.now())
}

// AnyoneSignedIn reports whether any session is live.
func (s *Service) AnyoneSignedIn(ctx context.Context) (bool, error) {
	sessions, err := s.store.List(ctx, ledger.CredentialSession, s.now())
	return len(sessions) > 0, err
}

// SignOutEverywhere ends a person's sessions and unused links, and counts them.
func (s *Service) SignOutEverywhere(ctx context.Context, by Issuer, name string) (int, error) {
	var ids []int64
	for _, kind := range []ledger.CredentialKind{ledger.CredentialLink, ledger.CredentialSession} {
		credentials, err := s.store.List(ctx, kind, s.now())
		if err != nil {
			return 0, err
		}
		for _, credential := range credentials {
			if credential.Name == strings.TrimSpace(name) {
				ids = append(ids, credential.ID)
			}
		}
	}
	if len(ids) == 0 {
		return 0, fmt.Errorf("nobody named %.100q has a session or an unused link", name)
	}
	return len(ids), s.store.Revoke(ctx, by, s.now(), ids...)
}
