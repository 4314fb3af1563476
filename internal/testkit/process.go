package testkit

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a running program whose output, both streams together, is kept.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output Transcript
	done   chan struct{}
}

// StartProcess runs a program with the NAME=value pairs in env added to the
// environment. The developer's own Tracker settings are left out, so that it
// cannot reach their broker. When the test ends the program is killed, and its
// output is logged if the test failed.
func StartProcess(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.CommandContext(context.Background(), program, args...), done: make(chan struct{})}
	p.cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), isTrackerSetting), env)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.WaitDelay = time.Second
	must(t, "start "+program, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // Wait reads the outcome from ProcessState.
	}()
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Output(), "WARNING: DATA RACE") {
			t.Errorf("%s has a data race", program)
		}
		if t.Failed() {
			t.Logf("output of %s:\n%s", program, p.Output())
		}
	})
	return p
}

func isTrackerSetting(pair string) bool {
	return strings.HasPrefix(pair, "TRACKER_") &&
		!strings.HasPrefix(pair, "TRACKER_TEST_") && !strings.HasPrefix(pair, "TRACKER_RABBITMQ_")
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is everything printed so far.
func (p *Process) Output() string { return p.output.String() }

// WaitForLine waits for a whole line that matches a regular expression, and
// returns the match followed by its groups.
func (p *Process) WaitForLine(pattern string) []string {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	var match []string
	Eventually(p.t, "a line that matches "+pattern, func() bool {
		ended := p.Ended()
		for line := range strings.Lines(p.Output()) {
			if text, whole := strings.CutSuffix(line, "\n"); whole || ended {
				if match = expression.FindStringSubmatch(text); match != nil {
					return true
				}
			}
		}
		if ended {
			p.t.Fatalf("the program ended (%v) with no line that matches %s", p.cmd.ProcessState, pattern)
		}
		return false
	})
	return match
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Terminate sends SIGTERM and returns the exit status.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status, or -1 after a death by signal.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, "the program to end", p.Ended)
	return p.cmd.ProcessState.ExitCode()
}

// Ended reports whether the program has.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
