//go:build linux

package chaos

import (
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tracker/tracker/internal/testkit"
)

const (
	roomy = "size=4g"
	// fileLimit, in blocks of 512 bytes, has room for SQLite's shared memory and little else.
	fileLimit = 512
)

// disk is the data folder. If it is mounted it really fills; otherwise the server's files are limited in size.
type disk struct {
	t       *testing.T
	dir     string
	mounted bool
	full    atomic.Bool
	// image is set if the power can be cut.
	image *image
}

func newDisk(t *testing.T, p plan) *disk {
	d := &disk{t: t, dir: t.TempDir(), mounted: p.mount}
	if p.power {
		d.image = newImage(t, d.dir)
	} else if p.mount {
		testkit.OK(t, unix.Mount("ledger", d.dir, "tmpfs", 0, roomy))
		t.Cleanup(func() { testkit.OK(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	}
	return d
}

func (d *disk) fill(server *testkit.Process) {
	if d.full.Store(true); !d.mounted {
		d.limit(server, fileLimit*512)
		return
	}
	// This fails if more has been written since the look.
	await(d.t, "the disk to shrink", func() bool {
		var stat unix.Statfs_t
		testkit.OK(d.t, unix.Statfs(d.dir, &stat))
		return unix.Mount("", d.dir, "", unix.MS_REMOUNT, fmt.Sprintf("nr_blocks=%d", stat.Blocks-stat.Bfree)) == nil
	})
}

func (d *disk) free(server *testkit.Process) {
	if d.full.Store(false); d.mounted {
		testkit.OK(d.t, unix.Mount("", d.dir, "", unix.MS_REMOUNT, roomy))
	} else {
		d.limit(server, unix.RLIM_INFINITY)
	}
}

func (d *disk) limit(server *testkit.Process, bytes uint64) {
	testkit.OK(d.t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
}

// command makes a command line meet the disk as it is.
func (d *disk) command(line ...string) []string {
	if d.full.Load() && !d.mounted {
		return append([]string{"sh", "-c", fmt.Sprintf(`ulimit -S -f %d && exec "$@"`, fileLimit), "sh"}, line...)
	}
	return line
}
