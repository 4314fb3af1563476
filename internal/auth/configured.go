package auth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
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

const (
	// A shared ledger's tokens are looked at every provisionEvery. One goes when no node has had it for provisionGrace, which outlasts a restart.
	provisionEvery = 5 * time.Second
	provisionGrace = time.Minute
)

// Hashes is how a node names its tokens to the others.
func Hashes(tokens []ConfiguredToken) (hashes [][]byte) {
	for _, token := range tokens {
		hashes = append(hashes, hash(token.Secret))
	}
	return hashes
}

// Provision makes the configured tokens these, and those that other running nodes have. The rest are revoked.
// It writes nothing if nothing has changed, so a server can start on a full disk.
func (s *Service) Provision(ctx context.Context, by actor.Actor, tokens []ConfiguredToken) error {
	wanted, err := s.configured(tokens)
	if err != nil {
		return err
	}
	return s.provision(ctx, by, func(stored []ledger.Credential, isOnANode func([]byte) bool) ledger.Revision {
		return difference(stored, wanted, isOnANode)
	})
}

// KeepProvisioned follows the nodes of a shared ledger until ctx ends, since the last one that had a token may stop at any time.
// It also grants these again, if they were revoked while this node was out of touch.
func (s *Service) KeepProvisioned(ctx context.Context, by actor.Actor, tokens []ConfiguredToken) error {
	ticker := time.NewTicker(provisionEvery)
	defer ticker.Stop()
	for missing := map[int64]message.Instant{}; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if s.followNodes(ctx, by, tokens, missing) != nil {
			clear(missing) // The ledger reports its own failures. The others may be as cut off as this node.
		}
	}
}

// followNodes keeps in missing since when no node has had each token.
func (s *Service) followNodes(ctx context.Context, by actor.Actor, tokens []ConfiguredToken, missing map[int64]message.Instant) error {
	wanted, err := s.configured(tokens)
	if err != nil {
		return err
	}
	return s.provision(ctx, by, func(stored []ledger.Credential, isOnANode func([]byte) bool) ledger.Revision {
		revision, now := ledger.Revision{Add: slices.Clone(wanted)}, s.now()
		for _, old := range stored {
			// Where nodes differ about a token's role, the last to start decides.
			if i := indexOfHash(revision.Add, old.Hash); i >= 0 {
				revision.Add = slices.Delete(revision.Add, i, i+1)
			} else if old.Parent != ledger.Configured || isOnANode(old.Hash) {
				delete(missing, old.ID)
			} else if missing[old.ID] = cmp.Or(missing[old.ID], now); now.Sub(missing[old.ID]) >= provisionGrace {
				revision.Remove = append(revision.Remove, old.ID)
			}
		}
		return revision
	})
}

func (s *Service) provision(ctx context.Context, by actor.Actor, decide func(stored []ledger.Credential, isOnANode func([]byte) bool) ledger.Revision) error {
	stored, err := s.store.List(ctx, ledger.CredentialToken, s.now())
	if err != nil {
		return err
	}
	// A node names its tokens before it grants them, so this covers all that have just been listed.
	isOnANode, err := s.store.Configured(ctx)
	if err != nil {
		return err
	}
	if revision := decide(stored, isOnANode); len(revision.Add)+len(revision.Remove) == 0 {
		return nil
	}
	return s.store.Revise(ctx, by, s.now(), func(live []ledger.Credential) (ledger.Revision, error) {
		return decide(live, func(hash []byte) bool { return isOnANode(hash) || indexOfHash(stored, hash) < 0 }), nil
	})
}

func indexOfHash(credentials []ledger.Credential, hash []byte) int {
	return slices.IndexFunc(credentials, func(c ledger.Credential) bool { return bytes.Equal(c.Hash, hash) })
}

func (s *Service) configured(tokens []ConfiguredToken) ([]ledger.Credential, error) {
	// The characters are those that RFC 6750 allows in a bearer token.
	strong := regexp.MustCompile(`^[\w.~+/-]{24,500}=*$`)
	var wanted []ledger.Credential
	for i, token := range tokens {
		c, err := s.newCredential(ledger.CredentialToken, actor.In(token.Name, token.Role, token.Teams...), hash(token.Secret), 0)
		switch {
		case err != nil:
			return nil, fmt.Errorf("configured token %d: %w", i+1, err)
		case !strong.MatchString(token.Secret):
			return nil, fmt.Errorf("configured token %d must be 24 to 500 random letters and digits, without quotes; `openssl rand -hex 16` makes one", i+1)
		case indexOfHash(wanted, c.Hash) >= 0:
			return nil, fmt.Errorf("configured token %d has the secret of an earlier one; give each its own", i+1)
		}
		c.Parent = ledger.Configured
		wanted = append(wanted, c)
	}
	return wanted, nil
}

func difference(stored, wanted []ledger.Credential, isOnANode func([]byte) bool) ledger.Revision {
	revision := ledger.Revision{Add: slices.Clone(wanted)}
	for _, old := range stored {
		i := indexOfHash(revision.Add, old.Hash)
		switch configured := old.Parent == ledger.Configured; {
		case configured && i >= 0 && identityOf(revision.Add[i]).Equal(identityOf(old)):
			revision.Add = slices.Delete(revision.Add, i, i+1)
		case i >= 0 || configured && !isOnANode(old.Hash):
			revision.Remove = append(revision.Remove, old.ID)
		}
	}
	return revision
}
