package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
)

// The verbs of acts on credentials.
const (
	VerbGrant  Verb = "grant"
	VerbRevoke Verb = "revoke"
	VerbSignIn Verb = "sign-in"
)

// CredentialKind says how a secret is presented. Kinds are stored in ledgers.
type CredentialKind string

// The kinds of credential.
const (
	CredentialToken   CredentialKind = "token"
	CredentialSession CredentialKind = "session"
	CredentialLink    CredentialKind = "link"
	// CredentialUser is a local user. Its hash is of a password, with a salt.
	CredentialUser CredentialKind = "user"
)

// Configured is the Parent of a token that the server's configuration provides.
const Configured = -1

// Credential is what a secret stands for.
type Credential struct {
	ID    int64
	Kind  CredentialKind
	Name  string
	Grant Grant
	// Expires is zero for a credential that lasts until it is revoked.
	Created, Expires message.Instant
	Hash             []byte
	// Parent is the credential that a session was started with, or Configured, or zero.
	Parent int64
}

const (
	credentialColumns = "credential, kind, name, role, created_at, expires_at, hash, parent"
	liveCredentials   = "SELECT " + credentialColumns + " FROM credentials WHERE intact AND kind = ? AND (expires_at = 0 OR expires_at > ?)"
)

func (c *Credential) columns() []any {
	return []any{&c.ID, &c.Kind, &c.Name, &c.Grant, &c.Created, &c.Expires, &c.Hash, &c.Parent}
}

func (c *Credential) String() string { return fmt.Sprintf("%s %s for %s", c.Grant, c.Kind, c.Name) }

// Access is the credentials in a ledger. It has connections of its own and no
// lock on the folder, so that commands can use it beside a server.
type Access struct {
	db     *sql.DB
	shared bool
}

const accessConnections = 4

// OpenAccess opens the credentials in a data folder or database, creating the ledger if need be.
func OpenAccess(ctx context.Context, dir string) (*Access, error) {
	db, err := connect(ctx, dir)
	if err != nil {
		return nil, err
	}
	// A ledger that was restored with cp has the mode that cp gave it. Only its owner can mend that.
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if !IsDatabase(dir) {
			_ = os.Chmod(filepath.Join(dir, FileName+suffix), 0o600)
		}
	}
	db.SetMaxOpenConns(accessConnections)
	db.SetMaxIdleConns(accessConnections)
	return &Access{db, IsDatabase(dir)}, nil
}

// Configured returns a test of whether a running node of a shared ledger has the token with a hash in its configuration.
func (a *Access) Configured(ctx context.Context) (_ func(hash []byte) bool, err error) {
	var joined []string
	if a.shared {
		joined, err = selectColumn[string](ctx, a.db, "SELECT tokens FROM nodes")
	}
	return func(hash []byte) bool {
		return slices.ContainsFunc(joined, func(hashes string) bool { return strings.Contains(hashes, string(hash)) })
	}, err
}

// Close releases the file.
func (a *Access) Close() error { return a.db.Close() }

// Find returns the live credential with a hash. It fails with ErrNotFound.
func (a *Access) Find(ctx context.Context, kind CredentialKind, hash []byte, now message.Instant) (Credential, error) {
	return findCredential(ctx, a.db, kind, hash, now)
}

func findCredential(ctx context.Context, q querier, kind CredentialKind, hash []byte, now message.Instant) (Credential, error) {
	found, err := selectAll(ctx, q, (*Credential).columns, liveCredentials+" AND hash = ?", kind, now, hash)
	if err != nil {
		return Credential{}, fmt.Errorf("look up a %s: %w", kind, err)
	}
	if len(found) == 0 {
		return Credential{}, fmt.Errorf("the %s is %w", kind, ErrNotFound)
	}
	return found[0], nil
}

// List returns the live credentials of a kind, oldest first.
func (a *Access) List(ctx context.Context, kind CredentialKind, now message.Instant) ([]Credential, error) {
	return selectAll(ctx, a.db, (*Credential).columns, liveCredentials+" ORDER BY credential", kind, now)
}

// Add stores a credential with its audit record.
func (a *Access) Add(ctx context.Context, by actor.Actor, c Credential) error {
	return a.change(ctx, func(tx accessTx) error { return tx.grant(ctx, by, c) })
}

// Revision is credentials to remove, with the sessions that were started with them, and then others to change and to add.
type Revision struct {
	Remove []int64
	Change []CredentialChange
	Add    []Credential
}

// CredentialChange gives the credential with its ID another grant, hash or creation time. Detail is for the audit record.
type CredentialChange struct {
	Credential
	Detail string
}

// Revise shows every live credential to decide, and makes its revision in the same transaction, with audit records.
func (a *Access) Revise(ctx context.Context, by actor.Actor, now message.Instant, decide func([]Credential) (Revision, error)) error {
	return a.change(ctx, func(tx accessTx) error {
		live, err := selectAll(ctx, tx, (*Credential).columns, "SELECT "+credentialColumns+" FROM credentials WHERE intact AND (expires_at = 0 OR expires_at > ?)", now)
		if err != nil {
			return err
		}
		revision, err := decide(live)
		if err != nil {
			return err
		}
		err = tx.revoke(ctx, by, now, revision.Remove)
		for i := 0; i < len(revision.Change) && err == nil; i++ {
			c := revision.Change[i]
			if err = tx.exec(ctx, "UPDATE credentials SET role = ?, hash = ?, created_at = ? WHERE credential = ?", c.Grant, c.Hash, c.Created, c.ID); err == nil {
				err = tx.audit(ctx, now, VerbGrant, by, c.Detail)
			}
		}
		for i := 0; i < len(revision.Add) && err == nil; i++ {
			err = tx.grant(ctx, by, revision.Add[i])
		}
		return err
	})
}

// SignIn is the start of a session.
type SignIn struct {
	// With is the link, token or user that was presented. It is zero if an identity provider vouched.
	With    Credential
	Session Credential
	// Source and Detail are for the audit record.
	Source, Detail string
}

// StartSession stores a session, and spends a link. It fails with ErrNotFound if what was presented has gone meanwhile.
func (a *Access) StartSession(ctx context.Context, in SignIn) error {
	return a.change(ctx, func(tx accessTx) error {
		if in.With.ID != 0 {
			if with, err := findCredential(ctx, tx, in.With.Kind, in.With.Hash, in.Session.Created); err != nil {
				return err
			} else if with.ID != in.With.ID || !with.Grant.Equal(in.With.Grant) {
				return fmt.Errorf("the %s was changed, and is %w", with.Kind, ErrNotFound)
			}
		}
		if err := tx.exec(ctx, "DELETE FROM credentials WHERE credential = ? AND kind = ?", in.With.ID, CredentialLink); err != nil {
			return err
		}
		if err := tx.insert(ctx, in.Session); err != nil {
			return err
		}
		return tx.audit(ctx, in.Session.Created, VerbSignIn, actor.Actor{Name: in.Session.Name, Source: in.Source}, in.Detail)
	})
}

// EndSession removes a session, if it is there.
func (a *Access) EndSession(ctx context.Context, hash []byte, now message.Instant) error {
	session, err := a.Find(ctx, CredentialSession, hash, now)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return a.change(ctx, func(tx accessTx) error {
		return tx.exec(ctx, "DELETE FROM credentials WHERE credential = ?", session.ID)
	})
}

// Revoke removes credentials and the sessions that were started with them, with an audit record for each.
func (a *Access) Revoke(ctx context.Context, by actor.Actor, now message.Instant, ids ...int64) error {
	return a.change(ctx, func(tx accessTx) error { return tx.revoke(ctx, by, now, ids) })
}

type accessTx struct{ *sql.Tx }

func (a *Access) change(ctx context.Context, work func(accessTx) error) error {
	tx, err := a.db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	}
	if err := work(accessTx{tx}); err != nil {
		_ = tx.Rollback() // It fails only if the transaction has ended by itself.
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	}
	return nil
}

func (tx accessTx) exec(ctx context.Context, query string, args ...any) error {
	if _, err := tx.ExecContext(ctx, query, args...); err != nil {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	}
	return nil
}

func (tx accessTx) grant(ctx context.Context, by actor.Actor, c Credential) error {
	if err := tx.insert(ctx, c); err != nil {
		return err
	}
	return tx.audit(ctx, c.Created, VerbGrant, by, c.String())
}

func (tx accessTx) revoke(ctx context.Context, by actor.Actor, now message.Instant, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	removed, err := selectAll(ctx, tx, (*Credential).columns, `
		DELETE FROM credentials WHERE credential IN (SELECT value FROM json_each(?1)) OR parent IN (SELECT value FROM json_each(?1))
		RETURNING `+credentialColumns, numberList(ids))
	for i := 0; i < len(removed) && err == nil; i++ {
		err = tx.audit(ctx, now, VerbRevoke, by, removed[i].String())
	}
	return err
}

// insert also clears away what has expired.
func (tx accessTx) insert(ctx context.Context, c Credential) error {
	if err := tx.exec(ctx, "DELETE FROM credentials WHERE expires_at BETWEEN 1 AND ?", c.Created); err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO credentials (hash, kind, name, role, created_at, expires_at, parent) VALUES (?, ?, ?, ?, ?, ?, ?)",
		c.Hash, c.Kind, c.Name, c.Grant, c.Created, c.Expires, c.Parent)
}

func (tx accessTx) audit(ctx context.Context, at message.Instant, verb Verb, by actor.Actor, detail string) error {
	return tx.exec(ctx, "INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, '', ?)",
		at, verb, by.Name, by.Source, detail)
}
