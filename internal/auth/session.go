package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/refusal"
)

const (
	// SessionLife is long so that someone who has just been paged is not asked to sign in.
	SessionLife = 30 * 24 * time.Hour
	// ProviderSessionLife is short, because an identity provider is asked about a person only when they sign in.
	ProviderSessionLife = 12 * time.Hour
	// LinkLife is how long an unused sign-in link works.
	LinkLife = time.Hour
)

// ErrPublisher marks an attempt to sign in to the dashboard with a role that can see nothing there.
var ErrPublisher = refusal.BadField("role", "the publisher role is for applications and cannot sign in; use viewer, operator or admin")

// CreateLink returns the code of a link that signs one browser in, once, within LinkLife.
func (s *Service) CreateLink(ctx context.Context, by actor.Actor, who actor.Actor) (string, error) {
	return s.issue(ctx, by, ledger.CredentialLink, who, LinkLife)
}

// Known returns the role and teams that a person is known to have: those of the user with that name or, failing that,
// of their newest session or token. It fails with ErrUnknown for a stranger.
func (s *Service) Known(ctx context.Context, name string) (who actor.Actor, isUser bool, _ error) {
	for _, kind := range []ledger.CredentialKind{ledger.CredentialUser, ledger.CredentialSession, ledger.CredentialToken} {
		credentials, err := s.store.List(ctx, kind, s.now())
		if err != nil {
			return actor.Actor{}, false, err
		}
		for _, c := range slices.Backward(credentials) {
			if role, _ := identityOf(c).Held(); isNamed(c, name) && role != actor.Publisher {
				return s.actorOf(c), kind == ledger.CredentialUser, nil
			}
		}
	}
	return actor.Actor{}, false, ErrUnknown
}

// IdentifyLink returns who a link would sign in, or ErrUnknown. It does not spend the link.
func (s *Service) IdentifyLink(ctx context.Context, code string) (actor.Actor, error) {
	return s.identify(ctx, ledger.CredentialLink, code)
}

// SignInWithLink spends a link and returns a new session's secret, or ErrUnknown.
func (s *Service) SignInWithLink(ctx context.Context, code, source string) (string, error) {
	return s.signInWith(ctx, ledger.CredentialLink, code, source)
}

// SignInWithToken returns the secret of a new session that ends if the token is revoked, or ErrUnknown.
func (s *Service) SignInWithToken(ctx context.Context, token, source string) (string, error) {
	return s.signInWith(ctx, ledger.CredentialToken, token, source)
}

// SignInVouched returns the secret of a new session for someone whom an identity provider has vouched for.
func (s *Service) SignInVouched(ctx context.Context, who Vouched, source string) (string, error) {
	detail := fmt.Sprintf("%s for %s, OIDC subject %.255q", ledger.Grant{Role: who.Role, Teams: who.Teams}, who.Name, who.Subject)
	session := ledger.Credential{Name: who.Name, Grant: ledger.Grant{Role: who.Role, Groups: who.Groups}}
	return s.startSession(ctx, ledger.SignIn{Session: session, Source: source, Detail: detail}, ProviderSessionLife)
}

func (s *Service) signInWith(ctx context.Context, kind ledger.CredentialKind, secret, source string) (string, error) {
	with, err := s.find(ctx, kind, hash(secret))
	if err != nil {
		return "", err
	}
	return s.exchange(ctx, with, source)
}

func (s *Service) exchange(ctx context.Context, with ledger.Credential, source string) (string, error) {
	if role, _ := identityOf(with).Held(); role == actor.Publisher {
		return "", ErrPublisher
	}
	s.noteUse(with)
	session := ledger.Credential{Name: with.Name, Grant: with.Grant, Parent: with.ID}
	return s.startSession(ctx, ledger.SignIn{With: with, Session: session, Source: source, Detail: with.String()}, SessionLife)
}

// startSession completes a session that has its name, grant and parent, and stores it.
func (s *Service) startSession(ctx context.Context, in ledger.SignIn, life time.Duration) (secret string, err error) {
	secret, now := newSecret(ledger.CredentialSession), s.now()
	in.Session.Kind, in.Session.Hash, in.Session.Created, in.Session.Expires = ledger.CredentialSession, hash(secret), now, now.Add(life)
	if s.backlog.spent(in.With) {
		return "", ErrUnknown
	}
	switch err = s.store.StartSession(ctx, in); {
	case errors.Is(err, ledger.ErrNotFound):
		err = ErrUnknown
	case errors.Is(err, ledger.ErrWrite) && ctx.Err() == nil && s.backlog.start(in):
		err = nil
	}
	if err != nil {
		return "", err
	}
	return secret, nil
}

// IdentifySession returns who a session stands for, or ErrUnknown.
// A session whose start the ledger has not been able to record yet is a viewer's, in the same teams.
func (s *Service) IdentifySession(ctx context.Context, secret string) (actor.Actor, error) {
	s.catchUp(ctx)
	waiting, ended := s.backlog.find(hash(secret), s.now())
	switch {
	case ended:
		return actor.Actor{}, ErrUnknown
	case waiting == nil:
		return s.identify(ctx, ledger.CredentialSession, secret)
	case waiting.With.ID != 0 && waiting.With.Kind != ledger.CredentialLink:
		if with, err := s.find(ctx, waiting.With.Kind, waiting.With.Hash); err != nil || with.ID != waiting.With.ID || !with.Grant.Equal(waiting.With.Grant) {
			return actor.Actor{}, cmp.Or(err, ErrUnknown)
		}
	}
	return asViewer(s.actorOf(waiting.Session)), nil
}

// Unrecorded returns the name in a session that the ledger has not been able to store yet.
func (s *Service) Unrecorded(secret string) (name string, is bool) {
	if waiting, _ := s.backlog.find(hash(secret), s.now()); waiting != nil {
		return waiting.Session.Name, true
	}
	return "", false
}

// SignOut ends a session, if it has not ended already.
func (s *Service) SignOut(ctx context.Context, secret string) error {
	if _, unrecorded := s.Unrecorded(secret); !unrecorded {
		if err := s.store.EndSession(ctx, hash(secret), s.now()); !errors.Is(err, ledger.ErrWrite) {
			return err
		}
	}
	s.backlog.end(hash(secret))
	return nil
}

// AnyoneSignedIn reports whether any session is live.
func (s *Service) AnyoneSignedIn(ctx context.Context) (bool, error) {
	sessions, err := s.store.List(ctx, ledger.CredentialSession, s.now())
	return len(sessions) > 0, err
}

// SignOutEverywhere ends a person's sessions and unused links, and counts them.
func (s *Service) SignOutEverywhere(ctx context.Context, by actor.Actor, name string) (int, error) {
	var ids []int64
	for _, kind := range []ledger.CredentialKind{ledger.CredentialLink, ledger.CredentialSession} {
		credentials, err := s.store.List(ctx, kind, s.now())
		if err != nil {
			return 0, err
		}
		for _, credential := range credentials {
			if identityOf(credential).SamePerson(name) {
				ids = append(ids, credential.ID)
			}
		}
	}
	if len(ids) == 0 {
		return 0, fmt.Errorf("nobody named %.100q has a session or an unused link", name)
	}
	return len(ids), s.store.Revoke(ctx, by, s.now(), ids...)
}
