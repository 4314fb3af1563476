// Command with-broker runs a command beside a private RabbitMQ node and a private PostgreSQL:
//
//	with-broker [-amqp NAME] [-management NAME] [-postgres NAME] -- COMMAND [ARG...]
//
// Their URLs are in the named environment variables. They stop when
// the command ends, and the exit status is the command's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/rabbitnode"
)

func main() {
	amqp := flag.String("amqp", "TRACKER_TEST_BROKER", "the `variable` that gets the AMQP URL")
	management := flag.String("management", "TRACKER_TEST_MANAGEMENT", "the `variable` that gets the management URL")
	postgres := flag.String("postgres", "TRACKER_TEST_POSTGRES", "the `variable` that gets the PostgreSQL URL; if empty, none is started")
	flag.Parse()
	status, err := run(*amqp, *management, *postgres, flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "with-broker:", err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func run(amqpVariable, managementVariable, postgresVariable string, command []string) (status int, err error) {
	if len(command) == 0 {
		return 2, errors.New("name a command: with-broker -- COMMAND [ARG...]")
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return 127, err
	}
	stopping := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopping...)
	booting, stop := signal.NotifyContext(context.Background(), stopping...)
	defer stop()

	failed := func(err error) (int, error) {
		if errors.Is(err, context.Canceled) {
			return signalStatus((<-signals).(syscall.Signal)), nil
		}
		return 1, err
	}

	fmt.Fprintln(os.Stderr, "Starting a private RabbitMQ node on 127.0.0.1.")
	node, err := rabbitnode.Start(booting, rabbitnode.Options{Management: true})
	if err != nil {
		return failed(err)
	}
	defer func() { err = errors.Join(err, node.Stop()) }()
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), amqpVariable+"="+node.URL(), managementVariable+"="+node.ManagementURL())
	if postgresVariable != "" {
		fmt.Fprintln(os.Stderr, "Starting a private PostgreSQL on 127.0.0.1.")
		var database *postgresnode.Node
		if database, err = postgresnode.Start(booting, postgresnode.ForTests()); err != nil {
			return failed(err)
		}
		defer func() { err = errors.Join(err, database.Stop()) }()
		cmd.Env = append(cmd.Env, postgresVariable+"="+database.URL())
	}
	return supervise(cmd, signals)
}

// supervise runs cmd to its end and passes signals on to it.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) (int, error) {
	if err := cmd.Start(); err != nil {
		return 1, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var interrupt <-chan time.Time
	for {
		select {
		case received := <-signals:
			if received == os.Interrupt {
				// Ctrl-C has already reached the command, and many programs take
				// a second one to mean "skip the clean shutdown".
				interrupt = time.After(3 * time.Second)
				continue
			}
			_ = cmd.Process.Signal(received) // Fails only if the command has just ended.
		case <-interrupt:
			_ = cmd.Process.Signal(os.Interrupt)
		case err := <-ended:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return 0, err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return signalStatus(status.Signal()), nil
			}
			return exit.ExitCode(), nil
		}
	}
}

// signalStatus is the status that a shell reports for a death by signal.
func signalStatus(s syscall.Signal) int { return 128 + int(s) }
