package doctor

import "golang.org/x/sys/unix"

func volumeOf(dir string) (v volume, known bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return v, false
	}
	v.free = stat.Bavail * uint64(stat.Bsize)
	switch uint32(stat.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		v.unsafe = "in memory, so a restart would lose the ledger"
	case unix.OVERLAYFS_SUPER_MAGIC:
		v.unsafe = "inside a container's own filesystem, so the ledger would go with the container"
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC:
		v.unsafe = "on a network filesystem, where SQLite's locks and shared memory are not safe"
	}
	return v, true
}
