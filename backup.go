package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/internal/ledger"
)

const (
	backupName = "ledger-20060102T150405.000Z.db"
	// backupRetry is the longest wait after a backup has failed.
	backupRetry = 5 * time.Minute
)

// Backups is a schedule of backups.
type Backups struct {
	// Dir should be on another disk than the ledger, and be used by no other Tracker.
	Dir string
	// Every is 6 hours by default.
	Every time.Duration
	// Keep is how many of the newest are kept; 4 by default.
	Keep int
}

// Backup copies the ledger in a data folder to a new file, whether or not a Tracker has it open. actor goes in the audit record.
// To restore, put the file in an empty data folder as ledger.db.
// It opens with jobs paused, and what was waiting to be sent dead.
func Backup(ctx context.Context, data, file, actor string) error {
	return ledger.Backup(ctx, data, file, ledger.Action{Actor: actor, Source: "this machine"})
}

func (b *Backups) prepare() error {
	switch {
	case b.Every < 0 || b.Keep < 0:
		return errors.New("the time between backups and the number to keep cannot be negative")
	case b.Dir == "" && *b != Backups{}:
		return errors.New("a backup schedule needs a folder to write to")
	case b.Dir == "":
		return nil
	}
	b.Every, b.Keep = cmp.Or(b.Every, 6*time.Hour), cmp.Or(b.Keep, 4)
	if err := os.MkdirAll(b.Dir, 0o700); err != nil {
		return fmt.Errorf("cannot use the backup folder: %w", err)
	}
	return nil
}

// backUp keeps to a schedule until ctx ends. The files themselves say when the next is due.
func (t *Tracker) backUp(ctx context.Context, data string, schedule Backups) error {
	for {
		wait, err := schedule.backUpIfDue(ctx, data)
		if err != nil && ctx.Err() == nil {
			t.log.Error("the scheduled backup failed", "error", err)
			wait = min(schedule.Every, backupRetry)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (b *Backups) backUpIfDue(ctx context.Context, data string) (time.Duration, error) {
	files, err := os.ReadDir(b.Dir)
	if err != nil {
		return 0, err
	}
	var made []string // oldest first
	var latest time.Time
	for _, file := range files {
		if at, err := time.Parse(backupName, file.Name()); err == nil && !at.After(time.Now()) {
			made, latest = append(made, file.Name()), at
		} else if abandoned, _ := filepath.Match(".ledger-*.db.partial-*", file.Name()); abandoned {
			_ = os.Remove(filepath.Join(b.Dir, file.Name())) // It only takes up room.
		}
	}
	if wait := time.Until(latest.Add(b.Every)); wait > 0 {
		return min(wait, b.Every), nil
	}
	if err := Backup(ctx, data, filepath.Join(b.Dir, time.Now().UTC().Format(backupName)), "schedule"); err != nil {
		return 0, err
	}
	for _, old := range made[:max(len(made)+1-b.Keep, 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(b.Dir, old)))
	}
	return b.Every, err
}
