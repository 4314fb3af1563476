package postgresnode

import (
	"os"
	"syscall"
)

// inNamespace makes the caller nobody, with no privileges, in a user namespace of its own.
func inNamespace() (syscall.SysProcAttr, bool) {
	return syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}},
	}, true
}
