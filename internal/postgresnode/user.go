package postgresnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

const nobody = 65534

// chooseUser finds a user who can run program in dir, since PostgreSQL and PgBouncer refuse to run as root.
func chooseUser(ctx context.Context, program, dir string) (syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return syscall.SysProcAttr{}, nil
	}
	try := func(as syscall.SysProcAttr, owner int) error {
		cmd := exec.CommandContext(ctx, program, "--version")
		cmd.Dir, cmd.SysProcAttr = dir, &as
		if err := os.Chown(dir, owner, -1); err != nil {
			return err
		}
		return cmd.Run()
	}
	as := syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	err := try(as, nobody)
	if err == nil {
		return as, nil
	}
	// The program or the folder is closed to others, as under /root, or this is a namespace with one user.
	if as, ok := inNamespace(); ok && try(as, 0) == nil {
		return as, nil
	}
	return as, fmt.Errorf("%s cannot run as root, and the user nobody cannot run it in %s: %w", program, dir, errors.Join(err, ctx.Err()))
}
