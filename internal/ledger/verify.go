package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Verify reads and checks the ledger in a file, beside a server or without one, and changes nothing.
// If it finds damage, the error says what is damaged.
func Verify(ctx context.Context, path string) error {
	source, err := sourceName(path, url.Values{"mode": {"ro"}, "_pragma": {"busy_timeout(10000)"}})
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return err
	}
	faults, err := selectColumn[string](ctx, db, "PRAGMA integrity_check")
	if err == nil && faults[0] != "ok" {
		err = fmt.Errorf("%w: %s", errDamaged, strings.Join(faults, "; "))
	}
	return errors.Join(err, db.Close())
}
