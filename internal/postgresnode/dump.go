package postgresnode

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// DumpInto restores a dump of one database in another, with PostgreSQL's own programs.
func DumpInto(ctx context.Context, fromURL, toURL string) error {
	programs, err := findPrograms()
	if err != nil {
		return err
	}
	dump, err := exec.CommandContext(ctx, filepath.Join(programs, "pg_dump"), "--no-owner", fromURL).Output()
	if err != nil {
		return fmt.Errorf("pg_dump: %w", err)
	}
	restore := exec.CommandContext(ctx, filepath.Join(programs, "psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", toURL)
	restore.Stdin = bytes.NewReader(dump)
	if output, err := restore.CombinedOutput(); err != nil {
		return fmt.Errorf("psql: %w: %s", err, output)
	}
	return nil
}
