package ledger

import (
	"context"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"
)

const (
	// checkpointEvery bounds the time for which a commit is only in the write-ahead log.
	checkpointEvery = 2 * time.Second
	commitsFileName = FileName + "-commits"
)

// commitCount counts durable commits, both in the ledger and in a file beside it. SQLite opens a ledger whose
// write-ahead log is missing or cut short without a word; the two counts then differ.
type commitCount struct {
	path string
	file *os.File
	// alone means that the ledger's file came with neither its log nor its count.
	alone bool
	// ledger tells one ledger's file from another's.
	ledger, n int64
}

// findCommitCount must look before SQLite makes a new log.
func findCommitCount(dir string) commitCount {
	c := commitCount{path: filepath.Join(dir, commitsFileName)}
	_, noCount := os.Stat(c.path)
	_, noLog := os.Stat(filepath.Join(dir, FileName+"-wal"))
	c.alone = noCount != nil && noLog != nil
	return c
}

// load reads the ledger's count, and says why commits are missing or may be. running is whether the ledger was left open.
func (c *commitCount) load(ctx context.Context, q querier, origin []byte, running bool) (missing string, err error) {
	c.ledger = int64(crc32.ChecksumIEEE(origin))
	saved, err := loadNumbers(ctx, q, savedCommits)
	if len(saved) == 0 || err != nil {
		// An earlier format kept no count, and a damaged one proves nothing.
		if errors.Is(err, ErrDamaged) {
			err = nil
		}
		return "", err
	}
	c.n = saved[0]
	stored, _ := os.ReadFile(c.path) // Without it there is nothing to compare.
	switch beside, err := decodeNumbers(string(stored)); {
	case err == nil && len(beside) == 2 && beside[0] == c.ledger && beside[1] > c.n:
		return "the ledger has lost commits, held messages perhaps among them: " + FileName + "-wal was lost or damaged, or " + FileName + " is an older copy", nil
	case c.alone && running:
		return FileName + " was copied alone from a ledger in use, so it may lack later commits, held messages among them", nil
	}
	return "", nil
}

// committed follows a commit that saved the next count. The file is not synced: it may lag, and never leads.
func (c *commitCount) committed() {
	if c.n++; c.file == nil {
		c.file, _ = os.OpenFile(c.path, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600) // On a full disk, the next commit tries again.
	}
	_, _ = c.file.WriteAt(encodeNumbers(c.ledger, c.n), 0)
}

func (c *commitCount) close() { _ = c.file.Close() } // Nothing depends on its last write.

// checkpoint copies the write-ahead log into the ledger's file, as far as readers allow. It holds up no writer.
func (l *Ledger) checkpoint() {
	// A disk that refuses this refuses commits too, and those are reported.
	_, _ = l.reads.ExecContext(context.Background(), "PRAGMA wal_checkpoint(PASSIVE)")
}

// keepCheckpointed is needed because SQLite checkpoints only once the log is large, which in a quiet ledger may be never.
func (l *Ledger) keepCheckpointed() {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	for {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
			l.checkpoint()
		}
	}
}
