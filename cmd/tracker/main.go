// Command tracker runs the Tracker server, and works with it from a terminal.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Version kong.VersionFlag `help:"Print the version." env:"-"`

	Token   tokenCommand   `cmd:"" group:"Access, on the server's machine:" help:"Create, list and revoke API tokens."`
	SignIn  signInCommand  `cmd:"" group:"Access, on the server's machine:" help:"Print a one-time link that signs a person in to the dashboard."`
	SignOut signOutCommand `cmd:"" group:"Access, on the server's machine:" help:"End a person's sessions and unused links."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal has begun an orderly stop, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tracker:", printable(err.Error()))
		os.Exit(exitStatus(err))
	}
}

func run(ctx context.Context, args []string) error {
	parser, err := kong.New(&commands{},
		kong.Name("tracker"),
		kong.Description("Message tracking and manual replay for RabbitMQ."),
		kong.DefaultEnvars("TRACKER"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"version": version()},
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return err
	}
	return command.Run()
}

// exitStatus is 2 for a wrong command line, and 1 for any other failure.
func exitStatus(err error) int {
	if _, usage := errors.AsType[*kong.ParseError](err); usage {
		return 2
	}
	return 1
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return "tracker " + build.Main.Version
	}
	return "tracker"
}
