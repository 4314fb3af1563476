package auth

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
)

// Token describes an API token. Its secret cannot be recovered.
type Token struct {
	ID int64
	actor.Actor
	Created time.Time
	// Configured marks a token that the server's configuration provides.
	Configured bool
}

// CreateToken returns a new token's secret. Tokens may share a name, so that one can replace another without a pause.
func (s *Service) CreateToken(ctx context.Context, by actor.Actor, who actor.Actor) (string, error) {
	return s.issue(ctx, by, ledger.CredentialToken, who, 0)
}

// IdentifyToken returns who a token stands for, or ErrUnknown.
func (s *Service) IdentifyToken(ctx context.Context, secret string) (actor.Actor, error) {
	return s.identify(ctx, ledger.CredentialToken, secret)
}

// Tokens lists the tokens, oldest first.
func (s *Service) Tokens(ctx context.Context) ([]Token, error) {
	credentials, err := s.store.List(ctx, ledger.CredentialToken, s.now())
	tokens := make([]Token, len(credentials))
	for i, c := range credentials {
		tokens[i] = Token{ID: c.ID, Actor: identityOf(c), Created: c.Created.Time(), Configured: c.Parent == ledger.Configured}
	}
	return tokens, err
}

// RevokeToken ends the one token with this name or id, and the sessions that were started with it.
func (s *Service) RevokeToken(ctx context.Context, by actor.Actor, nameOrID string) (Token, error) {
	tokens, err := s.Tokens(ctx)
	if err != nil {
		return Token{}, err
	}
	nameOrID = strings.TrimSpace(nameOrID)
	tokens = slices.DeleteFunc(tokens, func(t Token) bool { return t.Name != nameOrID && t.Label() != nameOrID })
	switch len(tokens) {
	case 0:
		return Token{}, fmt.Errorf("no token has the name or id %.100q", nameOrID)
	case 1:
		if tokens[0].Configured {
			return Token{}, fmt.Errorf("the token of %s is in the server's configuration, and would come back; remove it there, and restart", tokens[0].Name)
		}
		return tokens[0], s.store.Revoke(ctx, by, s.now(), tokens[0].ID)
	default:
		labels := make([]string, len(tokens))
		for i, token := range tokens {
			labels[i] = token.Label()
		}
		return Token{}, fmt.Errorf("%d tokens are named %q; give one of their ids: %s", len(tokens), nameOrID, strings.Join(labels, ", "))
	}
}

// Label is the token's id as people see and type it.
func (t Token) Label() string { return "t" + strconv.FormatInt(t.ID, 10) }
