package rabbitnode

import (
	"bytes"
	"os/exec"
	"syscall"
	"time"
)

// supervisor runs epmd and a command in one process group. Its input is a
// pipe that only the parent holds, so the read returns when the parent dies,
// however it dies; the folder ($0) and the whole group then go too. In a
// cluster, epmd finds its port taken by the shared one, and exits.
const supervisor = `
exec 3<&0
(read -r _ <&3; rm -rf "$0"; kill -s KILL 0) &
epmd &
"$@" </dev/null
kill -s KILL 0
`

// group is the processes of one boot.
type group struct {
	pid    int
	done   chan struct{}
	output bytes.Buffer // to be read only after done is closed
}

func startGroup(dir string, environment []string, command ...string) (*group, error) {
	g := &group{done: make(chan struct{})}
	cmd := exec.Command("/bin/sh", append([]string{"-c", supervisor, dir}, command...)...) //nolint:noctx // kill ends it, not a context.
	cmd.Dir, cmd.Env = dir, environment
	// Every descendant inherits this pipe, so Wait returns only when all are gone.
	cmd.Stdout, cmd.Stderr = &g.output, &g.output
	cmd.WaitDelay = 10 * time.Second
	// A session of its own keeps Ctrl-C from reaching the broker before its clients have drained.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g.pid = cmd.Process.Pid
	go func() {
		defer close(g.done)
		_ = cmd.Wait() // Always "killed": that is how the supervisor ends.
	}()
	return g, nil
}

func (g *group) kill() {
	select {
	case <-g.done: // The id may belong to someone else by now.
	default:
		_ = syscall.Kill(-g.pid, syscall.SIGKILL) // Fails only if the group has just ended.
		<-g.done
	}
}
