package ledger

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBackupPutBesideAnotherLogIsLeftAlone(t *testing.T) {
	t.Parallel()
	f, backup := newFileFixture(t), filepath.Join(t.TempDir(), "backup.db")
	id := f.get(f.dead("before the backup", "boom")).ID
	f.ok(Backup(t.Context(), f.dir, backup, Action{}))
	f.get(f.dead("after the backup", "boom"))
	dir := f.copyFiles(t.TempDir(), "-wal")
	path := filepath.Join(dir, FileName)
	want, err := os.ReadFile(backup)
	f.ok(err)
	f.ok(os.WriteFile(path, want, 0o600))

	_, openErr := Open(t.Context(), dir, Options{})
	_, accessErr := OpenAccess(t.Context(), dir)
	_, salvageErr := Salvage(t.Context(), dir, Action{})
	for i, err := range []error{openErr, accessErr, salvageErr, Verify(t.Context(), path), Backup(t.Context(), dir, backup+"2", Action{})} {
		if err == nil || !strings.Contains(err.Error(), "-wal is left from the ledger that it replaced") {
			t.Errorf("way %d in gives %v", i, err)
		}
	}
	if got, err := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Fatalf("the backup was changed: %v", err)
	}
	f.ok(os.Remove(path + "-wal"))
	openFixture(t, dir).get(id)
}
