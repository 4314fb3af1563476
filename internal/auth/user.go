package auth

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// User is a person who signs in with a password.
type User struct {
	actor.Actor
	// LastUsed is zero if no use is recorded.
	Changed, LastUsed message.Instant
}

// Users lists the local users by name.
func (s *Service) Users(ctx context.Context) ([]User, error) {
	credentials, uses, err := s.listWithUses(ctx, ledger.CredentialUser)
	users := make([]User, len(credentials))
	for i, c := range credentials {
		users[i] = User{Actor: identityOf(c), Changed: c.Created, LastUsed: uses[c.ID]}
	}
	slices.SortFunc(users, func(a, b User) int { return strings.Compare(actor.FoldName(a.Name), actor.FoldName(b.Name)) })
	return users, err
}

// User returns the user with a name in any case.
func (s *Service) User(ctx context.Context, name string) (User, error) {
	users, err := s.Users(ctx)
	if i := slices.IndexFunc(users, func(u User) bool { return actor.FoldName(u.Name) == actor.FoldName(name) }); i >= 0 {
		return users[i], nil
	} else if err == nil {
		err = noUser(name)
	}
	return User{}, err
}

func (s *Service) listWithUses(ctx context.Context, kind ledger.CredentialKind) ([]ledger.Credential, map[int64]message.Instant, error) {
	uses, err := s.activity.lastUses(ctx)
	if err != nil {
		return nil, nil, err
	}
	credentials, err := s.store.List(ctx, kind, s.now())
	return credentials, uses, err
}

// AddUser adds a user, unless one has that name in any case.
func (s *Service) AddUser(ctx context.Context, by actor.Actor, who actor.Actor, password string) error {
	user, err := s.newCredential(ledger.CredentialUser, who, nil, 0)
	if err != nil {
		return err
	} else if user.Hash, err = s.hashPassword(password); err != nil {
		return err
	}
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (ledger.Revision, error) {
		if old, taken := userNamed(live, who.Name); taken {
			return ledger.Revision{}, &refusal.Error{Kind: refusal.Conflict, Field: "name", Text: "there is already a user named " + old.Name}
		}
		return ledger.Revision{Add: []ledger.Credential{user}}, nil
	})
}

// SetRole gives the user with an actor's name its role and teams, and signs them out.
func (s *Service) SetRole(ctx context.Context, by actor.Actor, who actor.Actor) error {
	grant, err := s.grantOf(ledger.CredentialUser, who)
	if err != nil {
		return err
	}
	return s.reviseUser(ctx, by, who.Name, func(user ledger.Credential, live []ledger.Credential, revision *ledger.Revision) error {
		change := withGrant(user, grant)
		change.Created = s.now()
		revision.Change = append(revision.Change, change)
		return keepAnAdmin(by, user, grant, live)
	})
}

func withGrant(c ledger.Credential, grant ledger.Grant) ledger.CredentialChange {
	old := c.Grant
	c.Grant = grant
	return ledger.CredentialChange{Credential: c, Detail: fmt.Sprintf("%s, in place of %s", c.String(), old)}
}

// SetPassword gives a user another password, and signs them out.
func (s *Service) SetPassword(ctx context.Context, by actor.Actor, name, password string) error {
	return s.setPassword(ctx, by, name, password, nil)
}

// setPassword replaces only the hash that was checked, if one was.
func (s *Service) setPassword(ctx context.Context, by actor.Actor, name, password string, checked []byte) error {
	hash, err := s.hashPassword(password)
	if err != nil {
		return err
	}
	return s.reviseUser(ctx, by, name, func(user ledger.Credential, _ []ledger.Credential, revision *ledger.Revision) error {
		if checked != nil && !bytes.Equal(checked, user.Hash) {
			return refusal.New(refusal.Conflict, "someone else has just changed the password")
		}
		user.Hash, user.Created = hash, s.now()
		revision.Change = append(revision.Change, ledger.CredentialChange{Credential: user, Detail: "a new password for " + user.Name})
		return nil
	})
}

// RemoveUser removes a user, and signs them out.
func (s *Service) RemoveUser(ctx context.Context, by actor.Actor, name string) error {
	return s.reviseUser(ctx, by, name, func(user ledger.Credential, live []ledger.Credential, revision *ledger.Revision) error {
		revision.Remove = append(revision.Remove, user.ID)
		return keepAnAdmin(by, user, ledger.Grant{}, live)
	})
}

// reviseUser also ends every session and link that can be traced to the user, however they were created.
func (s *Service) reviseUser(ctx context.Context, by actor.Actor, name string, revise func(user ledger.Credential, live []ledger.Credential, _ *ledger.Revision) error) error {
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (revision ledger.Revision, err error) {
		user, found := userNamed(live, name)
		if !found {
			return revision, noUser(name)
		}
		for _, c := range live {
			if (c.Kind == ledger.CredentialSession || c.Kind == ledger.CredentialLink) && identityOf(c).SamePerson(name) {
				revision.Remove = append(revision.Remove, c.ID)
			}
		}
		err = revise(user, live, &revision)
		return revision, err
	})
}

// keepAnAdmin refuses to take the admin role from the last user who has it, or from the caller's own token if that is all there is.
// Another token does not stand in for a user, since nobody may have its secret. An admin whom the identity provider has signed in does.
// Whoever acts without a role is at the ledger itself, and can always get back in.
func keepAnAdmin(by actor.Actor, c ledger.Credential, next ledger.Grant, live []ledger.Credential) error {
	if by.Role == "" || c.Grant.Role != actor.Admin || next.Role == actor.Admin || c.Kind == ledger.CredentialToken && c.Name != by.Name {
		return nil
	}
	if slices.ContainsFunc(live, func(other ledger.Credential) bool {
		vouched := len(other.Grant.Groups) > 0 && !identityOf(other).SamePerson(c.Name)
		return other.ID != c.ID && other.Grant.Role == actor.Admin && (other.Kind == ledger.CredentialUser || other.Kind == c.Kind || vouched)
	}) {
		return nil
	}
	return refusal.New(refusal.Conflict, "%s is the last admin of all of Tracker, so nothing was changed; make another user an admin first", c.Name)
}

func noUser(name string) error {
	return refusal.New(refusal.NotFound, "there is no user named %.100q; `tracker user list` shows them", name)
}

func userNamed(credentials []ledger.Credential, name string) (ledger.Credential, bool) {
	name = actor.FoldName(name)
	for _, c := range credentials {
		if c.Kind == ledger.CredentialUser && actor.FoldName(c.Name) == name {
			return c, true
		}
	}
	return ledger.Credential{}, false
}

func isNamed(c ledger.Credential, name string) bool {
	return actor.FoldName(c.Name) == actor.FoldName(name)
}
