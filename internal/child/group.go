// Package child runs the private servers of tests and the demo: each on loopback
// ports of its own, in a folder of its own, and never for longer than its parent.
package child

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"
)

const bootTimeout = 3 * time.Minute

// supervisor runs a command, and ends its own process group when that ends. Its
// input is a pipe that only the parent holds, so the read fails when the parent
// dies, however it dies; the folder ($0) then goes too.
const supervisor = `
exec 3<&0
signal=$1; shift
"$@" </dev/null &
server=$!
(
	read -r _ <&3 || : >"$0/orphaned"
	for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s "$signal" $server 2>/dev/null; sleep 1; done
	kill -s KILL $server
) &
wait $server 2>/dev/null # Its report would end this shell, if nobody is left to read it.
[ -e "$0/orphaned" ] && rm -rf "$0"
kill -s KILL 0
`

// Command is a server to run.
type Command struct {
	Args []string
	// Dir is its working folder, which is removed if the parent dies.
	Dir string
	// Env is its whole environment.
	Env []string
	// Signal names what ends it at once, if KILL would leave something behind.
	Signal string
	// As holds the user to run as. The zero value is the parent's.
	As syscall.SysProcAttr
}

// Group is the processes of one boot.
type Group struct {
	pid    int
	signal string
	input  io.Writer
	done   chan struct{}
	output bytes.Buffer // to be read only after done is closed
}

// Start runs a command and returns once ready holds. The context bounds the boot only.
func Start(ctx context.Context, command Command, ready func(context.Context) bool) (g *Group, err error) {
	g = &Group{signal: command.Signal, done: make(chan struct{})}
	args := append([]string{"-c", supervisor, command.Dir, cmp.Or(command.Signal, "KILL")}, command.Args...)
	cmd := exec.Command("/bin/sh", args...) //nolint:noctx // Kill ends it, not a context.
	cmd.Dir, cmd.Env, cmd.SysProcAttr = command.Dir, command.Env, &command.As
	// Every descendant inherits this pipe, so Wait returns only when all are gone.
	cmd.Stdout, cmd.Stderr = &g.output, &g.output
	cmd.WaitDelay = 10 * time.Second
	// A session of its own keeps Ctrl-C from reaching the server before its clients have drained.
	cmd.SysProcAttr.Setsid = true
	if g.input, err = cmd.StdinPipe(); err != nil {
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
	if err := g.await(ctx, ready); err != nil {
		g.Kill()
		return nil, fmt.Errorf("%w\n%s", err, g.output.String())
	}
	return g, nil
}

func (g *Group) await(ctx context.Context, ready func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	for !ready(ctx) {
		select {
		case <-g.done:
			return errors.New("it exited while booting")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// Kill ends the group as a crash would, and waits until it is gone. A nil or ended group is left alone.
func (g *Group) Kill() {
	if g == nil {
		return
	}
	select {
	case <-g.done: // The id may belong to someone else by now.
		return
	default:
	}
	// Either fails only if the group has just ended.
	if g.signal == "" {
		_ = syscall.Kill(-g.pid, syscall.SIGKILL)
	} else {
		_, _ = io.WriteString(g.input, "\n")
	}
	<-g.done
}
