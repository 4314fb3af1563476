package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
)

// User is a person who signs in with a password.
type User struct {
	actor.Actor
	Changed time.Time
}

// Users lists the local users by name.
func (s *Service) Users(ctx context.Context) ([]User, error) {
	credentials, err := s.store.List(ctx, ledger.CredentialUser, s.now())
	users := make([]User, len(credentials))
	for i, c := range credentials {
		users[i] = User{Actor: identityOf(c), Changed: c.Created.Time()}
	}
	slices.SortFunc(users, func(a, b User) int { return strings.Compare(foldName(a.Name), foldName(b.Name)) })
	return users, err
}

// AddUser adds a user, unless one has that name in any case.
func (s *Service) AddUser(ctx context.Context, by actor.Actor, who actor.Actor, password string) error {
	hash, err := s.hashPassword(password)
	if err != nil {
		return err
	}
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (ledger.Revision, error) {
		if old, taken := userNamed(live, who.Name); taken {
			return ledger.Revision{}, fmt.Errorf("there is already a user named %s", old.Name)
		}
		user, err := s.newUser(who, hash)
		return ledger.Revision{Add: user}, err
	})
}

// SetRole gives a user another role, and signs them out.
func (s *Service) SetRole(ctx context.Context, by actor.Actor, name string, role actor.Role) error {
	return s.replaceUser(ctx, by, name, func(old ledger.Credential) ([]ledger.Credential, error) {
		return s.newUser(actor.Actor{Name: old.Name, Role: role}, old.Hash)
	})
}

// SetPassword gives a user another password, and signs them out.
func (s *Service) SetPassword(ctx context.Context, by actor.Actor, name, password string) error {
	hash, err := s.hashPassword(password)
	if err != nil {
		return err
	}
	return s.replaceUser(ctx, by, name, func(old ledger.Credential) ([]ledger.Credential, error) { return s.newUser(identityOf(old), hash) })
}

// RemoveUser removes a user, and signs them out.
func (s *Service) RemoveUser(ctx context.Context, by actor.Actor, name string) error {
	return s.replaceUser(ctx, by, name, func(ledger.Credential) ([]ledger.Credential, error) { return nil, nil })
}

// TokensOf lists the tokens in a person's name, which outlast any change to that user.
func (s *Service) TokensOf(ctx context.Context, name string) ([]Token, error) {
	tokens, err := s.Tokens(ctx)
	return slices.DeleteFunc(tokens, func(t Token) bool { return !sameName(t.Name, name) }), err
}

// replaceUser also ends every session and link in the user's name, however they were created.
func (s *Service) replaceUser(ctx context.Context, by actor.Actor, name string, next func(ledger.Credential) ([]ledger.Credential, error)) error {
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (revision ledger.Revision, err error) {
		old, found := userNamed(live, name)
		if !found {
			return revision, fmt.Errorf("there is no user named %.100q; `tracker user list` shows them", name)
		}
		for _, c := range live {
			if c.Kind != ledger.CredentialToken && sameName(c.Name, name) {
				revision.Remove = append(revision.Remove, c.ID)
			}
		}
		revision.Add, err = next(old)
		return revision, err
	})
}

func (s *Service) newUser(who actor.Actor, hash []byte) ([]ledger.Credential, error) {
	user, err := s.newCredential(ledger.CredentialUser, who, hash, 0)
	if actor.Role(user.Role) == actor.Publisher {
		err = ErrPublisher
	}
	return []ledger.Credential{user}, err
}

func userNamed(credentials []ledger.Credential, name string) (ledger.Credential, bool) {
	name = foldName(name)
	for _, c := range credentials {
		if c.Kind == ledger.CredentialUser && foldName(c.Name) == name {
			return c, true
		}
	}
	return ledger.Credential{}, false
}

func sameName(a, b string) bool { return foldName(a) == foldName(b) }

// foldName normalises a name, so that a phone keyboard's changes, such as a capital letter, do not matter.
func foldName(name string) string {
	return cases.Fold().String(norm.NFC.String(strings.TrimSpace(name)))
}
