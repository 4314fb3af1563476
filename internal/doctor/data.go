package doctor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tracker/tracker/internal/ledger"
)

const (
	dataSubject = "data"
	// leastRoom is what SQLite's log may grow to between checkpoints.
	leastRoom   = 64 << 20
	verifyLimit = 20 * time.Second
)

// volume is the filesystem under a folder.
type volume struct {
	free uint64
	// unsafe, unless it is empty, says why a ledger must not be kept here.
	unsafe string
}

// checkFolder reports a folder that cannot be written. The server makes it, so what matters is the nearest one that exists.
func (e *examination) checkFolder(subject, flag, path string) (dir string, usable bool) {
	dir = filepath.Clean(path)
	info, err := os.Stat(dir)
	for (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && filepath.Dir(dir) != dir {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err == nil && !info.IsDir() {
		e.say(Problem, subject, "%s is a file; give a folder with %s", dir, flag)
		return dir, false
	}
	if err == nil {
		err = tryWrite(dir)
	}
	if err != nil {
		e.say(Problem, subject, "cannot write in %s: %v; let this user write there, free some space, or choose another folder with %s", dir, errors.Unwrap(err), flag)
	}
	return dir, err == nil
}

func (e *examination) checkData(ctx context.Context) {
	if e.BackupDir != "" {
		e.checkFolder("backups", "--backup-dir", e.BackupDir)
	}
	if e.Ledger != "" {
		e.checkDatabase(ctx)
		return
	}
	dir, usable := e.checkFolder(dataSubject, "--data", e.Data)
	if !usable {
		return
	}
	if e.checkLedger() {
		e.verifyLedger(ctx, dataSubject, filepath.Join(e.Data, ledger.FileName))
	}
	if v, known := volumeOf(dir); known && v.unsafe != "" {
		e.say(Problem, dataSubject, "%s is %s; use a persistent local or block volume", dir, v.unsafe)
	} else if known && v.free < leastRoom {
		e.say(Problem, dataSubject, "only %s is free in %s; free some space, or grow the volume", humanize.IBytes(v.free), dir)
	} else if known {
		e.say(OK, dataSubject, "%s is free", humanize.IBytes(v.free))
	}
}

func tryWrite(dir string) error {
	file, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(file.Name())
	defer file.Close()
	if _, err := file.WriteString(connectionName); err != nil {
		return err
	}
	return file.Sync()
}

// checkLedger reports whether there is a ledger to verify.
func (e *examination) checkLedger() bool {
	const magic = "SQLite format 3\x00"
	path := filepath.Join(e.Data, ledger.FileName)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		e.say(Note, dataSubject, "there is no ledger in %s yet; the server will make one", e.Data)
		return false
	} else if err != nil {
		e.say(Problem, dataSubject, "%v; run Tracker as the file's owner", err)
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	info, statErr := file.Stat()
	switch err = errors.Join(err, statErr); {
	case err != nil:
		e.say(Problem, dataSubject, "%v; check the disk", err)
	case len(start) > 0 && string(start) != magic:
		e.say(Problem, dataSubject, "%s is not a ledger; restore a backup, or choose another folder with --data", path)
	case info.Mode().Perm()&0o007 != 0 && runtime.GOOS != "windows":
		e.say(Problem, dataSubject, "every user has access to %s, which holds message bodies; run chmod 600 on it", path)
	default:
		e.say(OK, dataSubject, "%s holds %s, and can be written", path, humanize.IBytes(uint64(info.Size())))
	}
	return string(start) == magic
}

// verifyLedger reads for a limited time, since a large ledger takes minutes.
func (e *examination) verifyLedger(ctx context.Context, subject, location string) {
	limited, cancel := context.WithTimeout(ctx, verifyLimit)
	defer cancel()
	switch report, err := ledger.Check(limited, location); {
	case report.Places > 0:
		e.say(Problem, subject, "%s; `tracker verify` names them", &report)
	case limited.Err() != nil:
		e.say(Note, subject, "the ledger is too large to check in %v, so whether it is whole is unknown; run `tracker verify`", verifyLimit)
	case err != nil:
		e.say(Problem, subject, "%v", err)
	default:
		e.say(OK, subject, "the ledger has been read, and is whole")
	}
}
