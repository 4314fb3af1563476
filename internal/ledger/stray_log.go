package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
)

// refuseStrayLog stops SQLite from writing one file's write-ahead log into another, which ruins it. That happens when a
// backup is put in the place of a ledger that was not shut down. A backup has no log until its header says so.
func refuseStrayLog(ctx context.Context, path string) error {
	if log, err := os.Stat(path + "-wal"); err != nil || log.Size() == 0 {
		return nil //nolint:nilerr // There is no log.
	}
	// Closing a handle of our own would drop this process's locks on the file. An immutable file is read without its log.
	source, err := sourceName(path, url.Values{"immutable": {"1"}, "mode": {"ro"}})
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return err
	}
	defer db.Close()
	// What cannot be read is explained when it is opened.
	if hasNoLog, _ := selectValue[bool](ctx, db, "SELECT substr(data, 19, 2) = x'0101' FROM sqlite_dbpage WHERE pgno = 1"); hasNoLog {
		return fmt.Errorf("%[1]s is a backup, but %[1]s-wal is left from the ledger that it replaced, and would ruin it; "+
			"move that file out of the folder, or put the backup in an empty one", path)
	}
	return nil
}
