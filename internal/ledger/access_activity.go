package ledger

import (
	"context"

	"github.com/tracker/tracker/internal/message"
)

// WrongPasswords is one server's count of someone's failed tries.
type WrongPasswords struct {
	Counter []byte
	Tries   int
	Expires message.Instant
}

// Activity is what a server has seen of credentials since it last saved.
type Activity struct {
	Server string
	// Used gives the last use of users and tokens, by id.
	Used  map[int64]message.Instant
	Wrong []WrongPasswords
	// At is when the last of it happened.
	At message.Instant
}

// SaveActivity stores it in one transaction, and clears away what has expired or was revoked.
func (a *Access) SaveActivity(ctx context.Context, seen Activity) error {
	return a.change(ctx, func(tx accessTx) error {
		for id, at := range seen.Used {
			if err := tx.exec(ctx, `INSERT INTO credential_uses (credential, at) VALUES (?, ?)
				ON CONFLICT (credential) DO UPDATE SET at = excluded.at WHERE credential_uses.at < excluded.at OR NOT credential_uses.intact`, id, at); err != nil {
				return err
			}
		}
		for _, w := range seen.Wrong {
			if err := tx.exec(ctx, `INSERT INTO wrong_passwords (counter, server, tries, expires_at) VALUES (?, ?, ?, ?)
				ON CONFLICT (counter, server) DO UPDATE SET tries = excluded.tries, expires_at = excluded.expires_at`, w.Counter, seen.Server, w.Tries, w.Expires); err != nil {
				return err
			}
		}
		if err := tx.exec(ctx, "DELETE FROM wrong_passwords WHERE expires_at <= ?", seen.At); err != nil {
			return err
		}
		return tx.exec(ctx, "DELETE FROM credential_uses WHERE credential NOT IN (SELECT credential FROM credentials)")
	})
}

// LastUses gives the saved last use of users and tokens, by id.
func (a *Access) LastUses(ctx context.Context) (map[int64]message.Instant, error) {
	type use struct {
		id int64
		at message.Instant
	}
	rows, err := selectAll(ctx, a.db, func(u *use) []any { return []any{&u.id, &u.at} }, "SELECT credential, at FROM credential_uses WHERE intact")
	uses := map[int64]message.Instant{}
	for _, row := range rows {
		uses[row.id] = row.at
	}
	return uses, err
}

// WrongPasswordsElsewhere returns the live counts that other servers, or earlier runs, have saved under a counter.
func (a *Access) WrongPasswordsElsewhere(ctx context.Context, counter []byte, server string, now message.Instant) ([]WrongPasswords, error) {
	return selectAll(ctx, a.db, func(w *WrongPasswords) []any { return []any{&w.Tries, &w.Expires} },
		"SELECT tries, expires_at FROM wrong_passwords WHERE counter = ? AND server != ? AND expires_at > ? AND intact", counter, server, now)
}
