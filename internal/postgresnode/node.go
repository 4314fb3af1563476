// Package postgresnode runs a private PostgreSQL for tests and benchmarks. It
// listens on loopback only, keeps its state in one temporary folder, shares
// nothing with any other server on the machine, and never outlives the process
// that started it.
package postgresnode

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tracker/tracker/internal/child"
)

// Options says how a node differs from PostgreSQL's defaults.
type Options struct {
	// Settings holds server settings, each as name=value.
	Settings []string
}

// ForTests suits a node that many tests share, and whose data need not survive a power cut.
func ForTests() Options {
	return Options{Settings: []string{"fsync=off", "full_page_writes=off", "max_connections=500"}}
}

// Node is one PostgreSQL server, with the superuser tracker and a random password.
// Kill, Restart and Stop must not be called at the same time as each other.
type Node struct {
	server

	options Options
}

// Start boots a node and returns once it answers queries. The context bounds
// the boot only; the node runs until Stop.
func Start(ctx context.Context, options Options) (*Node, error) {
	const create = `(umask 077; echo "$PGPASSWORD" >password) &&
		initdb --pgdata=data --username=tracker --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync`
	return start(ctx, options, rand.Text(), create)
}

// start boots a node on the data folder that the shell command create makes.
func start(ctx context.Context, options Options, password, create string) (*Node, error) {
	programs, err := findPrograms()
	if err != nil {
		return nil, err
	}
	n := &Node{options: options}
	if n.server, err = prepare(ctx, filepath.Join(programs, "postgres"), password); err != nil {
		return nil, err
	}
	if err := n.boot(ctx, create); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	return n, nil
}

// Restart kills the node if it is running, and boots it on the same data and port.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	return n.boot(ctx, "true")
}

func (n *Node) boot(ctx context.Context, first string) error {
	args := []string{"-D", "data", "-p", strconv.Itoa(n.port)}
	private := []string{"listen_addresses=127.0.0.1", "unix_socket_directories="}
	for _, setting := range slices.Concat(private, n.options.Settings) {
		args = append(args, "-c", setting)
	}
	// QUIT is PostgreSQL's immediate stop: as abrupt as KILL, but it frees the shared memory.
	return n.run(ctx, first, "QUIT", args...)
}

// server is a process that speaks PostgreSQL's protocol.
type server struct {
	program  string
	password string
	port     int
	reserved child.Ports
	command  child.Command
	group    *child.Group
}

// prepare gives a server its port, folder and user.
func prepare(ctx context.Context, program, password string) (server, error) {
	dir, err := os.MkdirTemp("", "tracker-postgresql-")
	if err != nil {
		return server{}, err
	}
	as, err := chooseUser(ctx, program, dir)
	if err != nil {
		return server{}, errors.Join(err, os.RemoveAll(dir))
	}
	ports, err := child.ReservePorts(ctx, 1)
	if err != nil {
		return server{}, errors.Join(err, os.RemoveAll(dir))
	}
	// Built from nothing, so that the caller's own PG variables cannot point it at another server.
	environment := []string{"PATH=" + filepath.Dir(program) + ":/usr/bin:/bin", "HOME=" + dir, "LC_ALL=C", "PGPASSWORD=" + password}
	return server{program: program, password: password, port: ports.Numbers[0], reserved: ports, command: child.Command{Dir: dir, Env: environment, As: as}}, nil
}

// run runs the shell command first, and then the server.
func (s *server) run(ctx context.Context, first, signal string, args ...string) (err error) {
	s.command.Args = append([]string{"/bin/sh", "-c", first + ` && exec "$0" "$@"`, s.program}, args...)
	s.command.Signal = signal
	answers := func(ctx context.Context) bool { return Exec(ctx, s.URL(), "SELECT 1") == nil }
	if s.group, err = child.Start(ctx, s.command, answers); err != nil {
		return fmt.Errorf("start %s: %w", s.program, err)
	}
	return nil
}

// Addr is the host and port that it listens on.
func (s *server) Addr() string { return child.Loopback(s.port) }

// URL is the superuser's URL of the database postgres.
func (s *server) URL() string {
	return "postgres://tracker:" + s.password + "@" + s.Addr() + "/postgres?sslmode=disable"
}

// Kill ends it with no checkpoint or goodbye, as a crash would, and keeps its data.
func (s *server) Kill() { s.group.Kill() }

// Stop ends it and removes its data. It is safe to call twice.
func (s *server) Stop() error {
	s.Kill()
	s.reserved.Release()
	return os.RemoveAll(s.command.Dir)
}

// Exec runs a statement on a connection of its own.
func Exec(ctx context.Context, url, statement string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
