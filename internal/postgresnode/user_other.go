//go:build !linux

package postgresnode

import "syscall"

func inNamespace() (syscall.SysProcAttr, bool) { return syscall.SysProcAttr{}, false }
