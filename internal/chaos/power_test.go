//go:build linux

package chaos

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tracker/tracker/internal/testkit"
)

// image is an ext4 file system in a file. What the kernel has only cached is not in the file, so a copy of the file
// is what a power cut would leave.
type image struct {
	t         *testing.T
	file, dir string
}

func newImage(t *testing.T, dir string) *image {
	m := &image{t, filepath.Join(t.TempDir(), "disk"), dir}
	m.run("mkfs.ext4", "-q", m.file, "2G")
	m.mount()
	t.Cleanup(func() { testkit.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return m
}

func (m *image) run(program string, args ...string) {
	if output, err := exec.CommandContext(m.t.Context(), program, args...).CombinedOutput(); err != nil {
		m.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// mount keeps ext4 from committing its journal unasked.
func (m *image) mount() { m.run("mount", "-o", "loop,commit=600", m.file, m.dir) }

// sync makes all that has been written so far last.
func (m *image) sync() { m.run("sync", "--file-system", m.dir) }

// forget drops the writes that were never synced. Nothing may have a file open.
func (m *image) forget() {
	m.run("cp", "--sparse=always", m.file, m.file+".cut")
	testkit.OK(m.t, unix.Unmount(m.dir, 0), os.Rename(m.file+".cut", m.file))
	m.mount()
}

func (w *world) powerFaults() []fault {
	return []fault{
		{"Power cut", 1, func(*rand.Rand) { w.cutPower() }},
		{"Power cut while the ledger has the only copies", 1, func(random *rand.Rand) {
			hold(random, w.broker.relays, (*testkit.Relay).Stall, func(r *testkit.Relay) {
				w.awaitTraffic(byAPI)
				w.server.process.Kill()
				r.Cut()
			})
			w.cutPower()
		}},
		{"Power cut, and again as Tracker starts", 1, func(random *rand.Rand) {
			w.powerOff()
			w.server.launch()
			time.Sleep(between(random, 0, 200*time.Millisecond))
			w.cutPower()
		}},
	}
}

func (w *world) powerOff() {
	w.server.process.Kill()
	w.service.process.Kill()
	w.server.disk.image.forget()
}

func (w *world) cutPower() {
	w.powerOff()
	w.server.start()
	w.service.start()
	w.awaitTraffic(byAPI, byTap)
}
