package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
)

const (
	backupName = "ledger-20060102T150405.000Z.db"
	// backupRetry is the longest wait after a backup has failed.
	backupRetry = 5 * time.Minute
)

// Backup copies the ledger in a data folder to a new file, whether or not it is open. actor goes in the audit record.
func Backup(ctx context.Context, data, file, actor string) error {
	return ledger.Backup(ctx, data, file, ledger.Action{Actor: actor, Source: "this machine"})
}

// backUp keeps to a schedule until ctx ends. The files themselves say when the next is due.
func (a *App) backUp(ctx context.Context) error {
	schedule := a.settings.Backups
	for {
		wait, err := backUpIfDue(ctx, a.settings.Data, schedule)
		if err != nil && ctx.Err() == nil {
			a.log.Error("the scheduled backup failed", "error", err)
			wait = min(schedule.Every, backupRetry)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func backUpIfDue(ctx context.Context, data string, b config.Backups) (time.Duration, error) {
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
