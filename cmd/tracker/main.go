// Command tracker runs the Tracker server, and works with it from a terminal.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
)

type commands struct {
	Version kong.VersionFlag `help:"Print the version." env:"-"`

	Serve  serveCommand  `cmd:"" help:"Run the server: the ledger, the dashboard and the API."`
	Demo   demoCommand   `cmd:"" help:"Run a small shop with real failures, and its dashboard."`
	Verify verifyCommand `cmd:"" help:"Read and check the whole ledger, whether or not a server is running."`
	Backup backupCommand `cmd:"" help:"Copy the ledger to one file, whether or not a server is running."`
	Copy   copyCommand   `cmd:"" help:"Move a whole ledger between a data folder and PostgreSQL, or restore a backup into either."`

	Doctor doctorCommand `cmd:"" help:"Check the broker, the permissions and the data folder or database, and say what is missing."`
	Health healthCommand `cmd:"" help:"Exit with 0 if the server on this machine is ready."`

	Messages     messagesCommand     `cmd:"" group:"Messages, through the API:" help:"List messages, newest first."`
	Groups       groupsCommand       `cmd:"" group:"Messages, through the API:" help:"List dead messages by queue and cause."`
	Replay       replayCommand       `cmd:"" group:"Messages, through the API:" help:"Send messages again, each to the queue that it failed in."`
	Kill         killCommand         `cmd:"" group:"Messages, through the API:" help:"Give up on messages. It can be undone."`
	Restore      restoreCommand      `cmd:"" group:"Messages, through the API:" help:"Bring killed messages back."`
	Note         noteCommand         `cmd:"" group:"Messages, through the API:" help:"Leave a note on a group of dead messages."`
	Erase        eraseCommand        `cmd:"" group:"Messages, through the API:" help:"Erase a customer's messages for good, by text, key, filter or id."`
	Capture      captureCommand      `cmd:"" group:"Messages, through the API:" help:"Start and stop captures."`
	Silence      silenceCommand      `cmd:"" group:"Messages, through the API:" help:"List, add and end silences of alerts."`
	Environments environmentsCommand `cmd:"" group:"Messages, through the API:" help:"List the other Trackers, with their dead counts and worst alerts."`
	Jobs         jobsCommand         `cmd:"" group:"Messages, through the API:" help:"List, follow and steer jobs."`
	Rules        rulesCommand        `cmd:"" group:"Messages, through the API:" help:"List, pause and resume retry rules."`
	Export       exportCommand       `cmd:"" group:"Messages, through the API:" help:"Write messages and their events as JSON Lines."`
	Import       importCommand       `cmd:"" group:"Messages, through the API:" help:"Read an export into the ledger. Nothing is sent."`

	User    userCommand    `cmd:"" group:"Access, on the server's machine:" help:"Add, list, change and remove people who sign in with a password."`
	Token   tokenCommand   `cmd:"" group:"Access, on the server's machine:" help:"Create, list and revoke API tokens."`
	SignIn  signInCommand  `cmd:"" group:"Access, on the server's machine:" help:"Print a one-time link that signs a person in to the dashboard."`
	SignOut signOutCommand `cmd:"" group:"Access, on the server's machine:" help:"End a person's sessions and unused links."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal has begun an orderly stop, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tracker:", sentence(err))
		os.Exit(exitStatus(err))
	}
}

func newParser(ctx context.Context, into *commands) (*kong.Kong, error) {
	return kong.New(into,
		kong.Name("tracker"),
		kong.Description("Message tracking and manual replay for RabbitMQ."),
		kong.DefaultEnvars("TRACKER"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"version": "tracker " + config.Version, "retry": publisher.DefaultSchedule},
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	in, err := parse(ctx, args)
	if err != nil {
		return err
	}
	return in.command.Run(in)
}

// sentence is an error on one line. A mistyped command line is quoted in its error, so passwords are taken out.
func sentence(err error) string {
	text := regexp.MustCompile(`(://?[^\s:/@]*:)\S*@`).ReplaceAllString(err.Error(), "${1}…@")
	text = regexp.MustCompile(`(?i)([?&](?:ssl)?password=)[^\s&]*`).ReplaceAllString(text, "${1}…")
	return printable(strings.ReplaceAll(text, "\n", "; "))
}

// exitStatus is 2 for a wrong command line, 3 if there was nothing to act on, 4 if a job awaits approval, and 1 for any other failure.
func exitStatus(err error) int {
	if _, usage := errors.AsType[*kong.ParseError](err); usage {
		return 2
	} else if refused := refusal.Of(err); refused != nil && refused.Code == refusal.NothingMatches {
		return 3
	} else if errors.Is(err, errAwaitsApproval) {
		return 4
	}
	return 1
}
