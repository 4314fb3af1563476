package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// ErrNewer marks a ledger that a later release has written.
	ErrNewer = errors.New("the ledger was written by a newer Tracker")
	// ErrNoLedger marks a database in which no Tracker has run.
	ErrNoLedger = errors.New("there is no ledger in it")
)

//go:embed migrations/*.sql
var migrations embed.FS

func migrationNames() []string {
	names, _ := fs.Glob(migrations, "migrations/*") // Embedded files can be read.
	return names
}

func formatOf(name string) int64 {
	number, _, _ := strings.Cut(path.Base(name), "_")
	format, _ := strconv.ParseInt(number, 10, 64) // A test holds the last against SQLite's.
	return format
}

// Format is the latest that this release knows. Formats have the same numbers as in SQLite.
func Format() int64 {
	names := migrationNames()
	return formatOf(names[len(names)-1])
}

// CheckFormat refuses a ledger's format if it is later than Format.
func CheckFormat(format int64) error {
	if format > Format() {
		return fmt.Errorf("%w (format %d; this one knows up to %d): upgrade Tracker", ErrNewer, format, Format())
	}
	return nil
}

// migrate applies what is missing in one transaction.
func migrate(ctx context.Context, pg *pgx.Conn, missing Missing) error {
	const plain = pgx.QueryExecModeSimpleProtocol
	return pgx.BeginTxFunc(ctx, pg, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Several nodes may start at once. The lock ends with the transaction.
		if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock(hashtext('tracker'))", plain); err != nil {
			return err
		}
		var exists bool
		var format int64
		err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'tracker_format')", plain).Scan(&exists)
		if exists {
			err = errors.Join(tx.QueryRow(ctx, "SELECT format FROM tracker_format", plain).Scan(&format), CheckFormat(format))
		} else if err == nil && missing == Refuse {
			err = ErrNoLedger
		}
		for _, name := range migrationNames() {
			if text, _ := migrations.ReadFile(name); err == nil && formatOf(name) > format {
				_, err = tx.Exec(ctx, fmt.Sprintf("%s; UPDATE tracker_format SET format = %d", text, formatOf(name)), plain)
			}
		}
		const duplicateTable, notAllowed, noSchema = "42P07", "42501", "3F000"
		if answer, ok := errors.AsType[*pgconn.PgError](err); ok && (answer.Code == duplicateTable || answer.Code == notAllowed || answer.Code == noSchema) {
			return fmt.Errorf("%w; give Tracker a database of its own, which its user owns", err)
		}
		return err
	})
}
