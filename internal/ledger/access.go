package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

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
)

// Credential is what a secret stands for.
type Credential struct {
	ID         int64
	Kind       CredentialKind
	Name, Role string
	// Expires is zero for a credential that lasts until it is revoked.
	Created, Expires message.Instant
}

const (
	credentialColumns = "credential, kind, name, role, created_at, expires_at"
	liveCredentials   = "SELECT " + credentialColumns + " FROM credentials WHERE kind = ? AND (expires_at = 0 OR expires_at > ?)"
)

func (c *Credential) columns() []any {
	return []any{&c.ID, &c.Kind, &c.Name, &c.Role, &c.Created, &c.Expires}
}

func (c *Credential) String() string { return fmt.Sprintf("%s %s for %s", c.Role, c.Kind, c.Name) }

// Issuer is who changes credentials, and from where.
type Issuer struct{ Actor, Source string }

// Access is the credentials in a ledger. It has connections of its own and no
// lock on the folder, so that commands can use it beside a server.
type Access struct{ db *sql.DB }

// OpenAccess opens the credentials in a data folder, creating the ledger if need be.
func OpenAccess(ctx context.Context, dir string) (*Access, error) {
	db, err := connect(ctx, dir)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	return &Access{db}, nil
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
func (a *Access) Add(ctx context.Context, by Issuer, c Credential, hash []byte) error {
	return a.change(ctx, func(tx accessTx) error {
		if err := tx.insert(ctx, c, hash, 0); err != nil {
			return err
		}
		return tx.audit(ctx, c.Created, VerbGrant, by, c.String())
	})
}

// SignIn is the exchange of a link or token for a session.
type SignIn struct {
	With              CredentialKind
	Hash, SessionHash []byte
	At, Expires       message.Instant
	Source            string
}

// StartSession stores a session for whoever the link or token stands for, and spends a link. It fails with ErrNotFound.
func (a *Access) StartSession(ctx context.Context, in SignIn) error {
	// Looking first keeps callers who have no credential from taking the write lock.
	if _, err := a.Find(ctx, in.With, in.Hash, in.At); err != nil {
		return err
	}
	return a.change(ctx, func(tx accessTx) error {
		with, err := findCredential(ctx, tx, in.With, in.Hash, in.At)
		if err != nil {
			return err
		}
		if err := tx.exec(ctx, "DELETE FROM credentials WHERE credential = ? AND kind = ?", with.ID, CredentialLink); err != nil {
			return err
		}
		session := Credential{Kind: CredentialSession, Name: with.Name, Role: with.Role, Created: in.At, Expires: in.Expires}
		if err := tx.insert(ctx, session, in.SessionHash, with.ID); err != nil {
			return err
		}
		return tx.audit(ctx, in.At, VerbSignIn, Issuer{with.Name, in.Source}, with.String())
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
func (a *Access) Revoke(ctx context.Context, by Issuer, now message.Instant, ids ...int64) error {
	return a.change(ctx, func(tx accessTx) error {
		removed, err := selectAll(ctx, tx, (*Credential).columns, `
			DELETE FROM credentials WHERE credential IN (SELECT value FROM json_each(?1)) OR parent IN (SELECT value FROM json_each(?1))
			RETURNING `+credentialColumns, numberList(ids))
		for i := 0; i < len(removed) && err == nil; i++ {
			err = tx.audit(ctx, now, VerbRevoke, by, removed[i].String())
		}
		return err
	})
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

// insert also clears away what has expired.
func (tx accessTx) insert(ctx context.Context, c Credential, hash []byte, parent int64) error {
	if err := tx.exec(ctx, "DELETE FROM credentials WHERE expires_at BETWEEN 1 AND ?", c.Created); err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO credentials (hash, kind, name, role, created_at, expires_at, parent) VALUES (?, ?, ?, ?, ?, ?, ?)",
		hash, c.Kind, c.Name, c.Role, c.Created, c.Expires, parent)
}

func (tx accessTx) audit(ctx context.Context, at message.Instant, verb Verb, by Issuer, detail string) error {
	return tx.exec(ctx, "INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, '', ?)",
		at, verb, by.Actor, by.Source, detail)
}
