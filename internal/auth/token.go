package auth

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// Token describes an API token. Its secret cannot be recovered.
type Token struct {
	ID int64
	actor.Actor
	// LastUsed is zero if no use is recorded.
	Created, LastUsed message.Instant
	// Configured marks a token that the server's configuration provides.
	Configured bool
}

// CreateToken returns a new token's secret. Tokens may share a name, so that one can replace another without a pause.
// If by has a role, the token's name also names them, as actor.Actor.Lend writes it.
func (s *Service) CreateToken(ctx context.Context, by actor.Actor, who actor.Actor) (string, error) {
	return s.issue(ctx, by, ledger.CredentialToken, who, 0)
}

// IdentifyToken returns who a token stands for, or ErrUnknown.
func (s *Service) IdentifyToken(ctx context.Context, secret string) (actor.Actor, error) {
	return s.identify(ctx, ledger.CredentialToken, secret)
}

// Tokens lists the tokens, oldest first.
func (s *Service) Tokens(ctx context.Context) ([]Token, error) {
	credentials, uses, err := s.listWithUses(ctx, ledger.CredentialToken)
	tokens := make([]Token, len(credentials))
	for i, c := range credentials {
		tokens[i] = Token{ID: c.ID, Actor: identityOf(c), Created: c.Created, LastUsed: uses[c.ID], Configured: c.Parent == ledger.Configured}
	}
	return tokens, err
}

// TokensOf lists the tokens in a person's name or of their making, which outlast any change to that user.
func (s *Service) TokensOf(ctx context.Context, name string) ([]Token, error) {
	tokens, err := s.Tokens(ctx)
	return slices.DeleteFunc(tokens, func(t Token) bool { return !t.SamePerson(name) }), err
}

// Token returns the one token with this id or, failing that, name.
func (s *Service) Token(ctx context.Context, nameOrID string) (Token, error) {
	tokens, err := s.Tokens(ctx)
	if err != nil {
		return Token{}, err
	}
	nameOrID = strings.TrimSpace(nameOrID)
	if i := slices.IndexFunc(tokens, func(t Token) bool { return t.Label() == nameOrID }); i >= 0 {
		return tokens[i], nil
	}
	tokens = slices.DeleteFunc(tokens, func(t Token) bool { return t.Name != nameOrID && t.Holder() != nameOrID })
	switch len(tokens) {
	case 0:
		return Token{}, noToken(nameOrID)
	case 1:
		return tokens[0], nil
	default:
		labels := make([]string, len(tokens))
		for i, token := range tokens {
			labels[i] = token.Label()
		}
		return Token{}, refusal.New(refusal.Conflict, "%d tokens are named %q; give one of their ids: %s", len(tokens), nameOrID, strings.Join(labels, ", "))
	}
}

func noToken(nameOrID string) error {
	return refusal.New(refusal.NotFound, "no token has the name or id %.100q", nameOrID)
}

// RevokeToken ends the one token with this name or id, and the sessions that were started with it.
func (s *Service) RevokeToken(ctx context.Context, by actor.Actor, nameOrID string) (Token, error) {
	return s.reviseToken(ctx, by, nameOrID, func(token ledger.Credential, live []ledger.Credential) (ledger.Revision, error) {
		return ledger.Revision{Remove: []int64{token.ID}}, keepAnAdmin(by, token, ledger.Grant{}, live)
	})
}

// SetTokenRole gives a token an actor's role and teams, and ends the sessions that were started with it.
func (s *Service) SetTokenRole(ctx context.Context, by actor.Actor, nameOrID string, as actor.Actor) error {
	grant, err := s.grantOf(ledger.CredentialToken, as)
	if err != nil {
		return err
	}
	_, err = s.reviseToken(ctx, by, nameOrID, func(token ledger.Credential, live []ledger.Credential) (ledger.Revision, error) {
		revision := ledger.Revision{Change: []ledger.CredentialChange{withGrant(token, grant)}}
		for _, c := range live {
			if c.Parent == token.ID {
				revision.Remove = append(revision.Remove, c.ID)
			}
		}
		return revision, keepAnAdmin(by, token, grant, live)
	})
	return err
}

func (s *Service) reviseToken(ctx context.Context, by actor.Actor, nameOrID string, revise func(token ledger.Credential, live []ledger.Credential) (ledger.Revision, error)) (Token, error) {
	token, err := s.Token(ctx, nameOrID)
	if err != nil {
		return Token{}, err
	} else if token.Configured {
		return Token{}, refusal.New(refusal.Conflict, "the token of %s is in the server's configuration, and would come back; change it there, and restart", token.Name)
	}
	return token, s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (ledger.Revision, error) {
		i := slices.IndexFunc(live, func(c ledger.Credential) bool { return c.ID == token.ID })
		if i < 0 {
			return ledger.Revision{}, noToken(nameOrID)
		}
		return revise(live[i], live)
	})
}

// Label is the token's id as people see and type it.
func (t Token) Label() string { return "t" + strconv.FormatInt(t.ID, 10) }
