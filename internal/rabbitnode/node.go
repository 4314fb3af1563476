// Package rabbitnode runs a private RabbitMQ node for tests and the demo. The
// node listens on loopback only, keeps its state in one temporary folder,
// shares nothing with any other broker on the machine, and never outlives the
// process that started it.
package rabbitnode

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tracker/tracker/internal/child"
)

// Options says what a node offers beyond plain AMQP.
type Options struct {
	// Management turns on the management plugin and its HTTP API.
	Management bool
	// Plugins names further plugins to enable.
	Plugins []string
	// Config holds extra lines for rabbitmq.conf.
	Config []string
	// Erlang holds extra flags for the server, for settings that rabbitmq.conf has no key for.
	Erlang string
	// TLS adds an amqps listener.
	TLS *TLS
}

// TLS holds the absolute paths of an amqps listener's PEM files.
type TLS struct {
	CAFile, CertFile, KeyFile string
}

// Node is one RabbitMQ node, with the user guest and the password guest.
// Kill, Restart and Stop must not be called at the same time as each other.
type Node struct {
	install  install
	options  Options
	dir      string
	ports    ports
	reserved child.Ports
	group    *child.Group
}

// Start boots a node and returns once it takes connections. The context bounds
// the boot only; the node runs until Stop.
func Start(ctx context.Context, options Options) (*Node, error) {
	n, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := n.firstBoot(ctx); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	return n, nil
}

// prepare gives a node its ports and folder.
func prepare(ctx context.Context, options Options) (*Node, error) {
	found, err := findInstall()
	if err != nil {
		return nil, err
	}
	reserved, err := child.ReservePorts(ctx, 5)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tracker-rabbitmq-")
	if err != nil {
		reserved.Release()
		return nil, err
	}
	free := reserved.Numbers
	return &Node{install: found, options: options, dir: dir, reserved: reserved, ports: ports{free[0], free[1], free[2], free[3], free[4]}}, nil
}

func (n *Node) firstBoot(ctx context.Context) error {
	if err := n.writeConfig(); err != nil {
		return err
	}
	return n.Restart(ctx)
}

func (n *Node) name() string { return fmt.Sprintf("tracker%d@localhost", n.ports.amqp) }

// Addr is the host and port of the AMQP listener.
func (n *Node) Addr() string { return child.Loopback(n.ports.amqp) }

// URL is the AMQP URL of the default vhost.
func (n *Node) URL() string { return "amqp://guest:guest@" + n.Addr() + "/" }

// TLSURL is the amqps URL of the default vhost, or "" without Options.TLS.
func (n *Node) TLSURL() string {
	if n.options.TLS == nil {
		return ""
	}
	return "amqps://guest:guest@" + child.Loopback(n.ports.tls) + "/"
}

// ManagementURL is the management API's root, with credentials and no trailing
// slash, or "" without Options.Management.
func (n *Node) ManagementURL() string {
	if !n.options.Management {
		return ""
	}
	return "http://guest:guest@" + child.Loopback(n.ports.management)
}

// Kill ends the node with SIGKILL, as a crash would, and keeps its data.
func (n *Node) Kill() { n.group.Kill() }

// Restart kills the node if it is running, and boots it on the same data and ports.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	return n.run(ctx, n.ready, n.install.script("rabbitmq-server"))
}

// run starts a command beside epmd. In a cluster, epmd finds its port taken by the shared one, and exits.
func (n *Node) run(ctx context.Context, ready func(context.Context) bool, command ...string) (err error) {
	args := append([]string{"/bin/sh", "-c", `epmd & exec "$@"`, "sh"}, command...)
	if n.group, err = child.Start(ctx, child.Command{Args: args, Dir: n.dir, Env: n.environment()}, ready); err != nil {
		return fmt.Errorf("start RabbitMQ: %w", err)
	}
	return nil
}

// Stop ends the node and removes its data. It is safe to call twice.
func (n *Node) Stop() error {
	n.Kill()
	n.reserved.Release()
	return os.RemoveAll(n.dir)
}

// Ctl runs rabbitmqctl against the node and returns what it printed.
func (n *Node) Ctl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, n.install.script("rabbitmqctl"), args...)
	cmd.Dir, cmd.Env = n.dir, n.environment()
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("rabbitmqctl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), nil
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

// ready relies on RabbitMQ opening its AMQP ports last in a boot.
func (n *Node) ready(ctx context.Context) bool {
	return child.Listening(ctx, n.ports.amqp) &&
		(n.options.TLS == nil || child.Listening(ctx, n.ports.tls)) &&
		(!n.options.Management || n.managementAnswers(ctx))
}

// managementAnswers asks for the overview, which RabbitMQ 4.2 answers with a 500
// for a moment after its ports open.
func (n *Node) managementAnswers(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.ManagementURL()+"/api/overview", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
