package auth

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
)

// ConfiguredToken is an API token that comes from configuration.
type ConfiguredToken struct {
	Name string
	Role actor.Role
	// Teams limits the role to some teams.
	Teams []string
	// Secret is random, and at least 24 characters long.
	Secret string
}

// Provision makes the configured tokens exactly these: others that were once configured are revoked.
// It writes nothing if nothing has changed, so a server can start on a full disk.
func (s *Service) Provision(ctx context.Context, by actor.Actor, tokens []ConfiguredToken) error {
	// The characters are those that RFC 6750 allows in a bearer token.
	strong := regexp.MustCompile(`^[\w.~+/-]{24,500}=*$`)
	var wanted []ledger.Credential
	for i, token := range tokens {
		c, err := s.newCredential(ledger.CredentialToken, actor.In(token.Name, token.Role, token.Teams...), hash(token.Secret), 0)
		switch {
		case err != nil:
			return fmt.Errorf("configured token %d: %w", i+1, err)
		case !strong.MatchString(token.Secret):
			return fmt.Errorf("configured token %d must be 24 to 500 random letters and digits, without quotes; `openssl rand -hex 16` makes one", i+1)
		case slices.ContainsFunc(wanted, func(other ledger.Credential) bool { return bytes.Equal(other.Hash, c.Hash) }):
			return fmt.Errorf("configured token %d has the secret of an earlier one; give each its own", i+1)
		}
		c.Parent = ledger.Configured
		wanted = append(wanted, c)
	}
	stored, err := s.store.List(ctx, ledger.CredentialToken, s.now())
	if err != nil {
		return err
	}
	if revision := difference(stored, wanted); len(revision.Add)+len(revision.Remove) == 0 {
		return nil
	}
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (ledger.Revision, error) { return difference(live, wanted), nil })
}

func difference(stored, wanted []ledger.Credential) ledger.Revision {
	revision := ledger.Revision{Add: slices.Clone(wanted)}
	for _, old := range stored {
		i := slices.IndexFunc(revision.Add, func(c ledger.Credential) bool { return bytes.Equal(c.Hash, old.Hash) })
		switch configured := old.Parent == ledger.Configured; {
		case configured && i >= 0 && identityOf(revision.Add[i]).Equal(identityOf(old)):
			revision.Add = slices.Delete(revision.Add, i, i+1)
		case configured || i >= 0:
			revision.Remove = append(revision.Remove, old.ID)
		}
	}
	return revision
}
