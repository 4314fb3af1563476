package ledger

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// reserveSize is room for the index of a log of 500 MB.
const reserveSize = 1 << 20

// withReserve lets a ledger open on a full disk. Even to read, SQLite must first make a file for the index
// of its log. So some room is kept in a file, given up if the first read needs it, and taken back at once.
func withReserve(dir string, firstRead func() error) error {
	path := filepath.Join(dir, "reserve")
	err := firstRead()
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE && os.Remove(path) == nil {
		err = firstRead()
	}
	if err == nil {
		topUp(path)
	}
	return err
}

// topUp takes as much of the reserve as fits. The bytes are random, because a filesystem may compress.
func topUp(path string) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		_, _ = io.CopyN(file, rand.Reader, reserveSize-info.Size())
	}
}
