package rabbitnode

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

type ports struct {
	amqp, tls, management, epmd, distribution int
}

// freePorts picks from below the range that kernels hand to outgoing
// connections, so that none is taken while the node boots or lies killed.
func freePorts(ctx context.Context) (ports, error) {
	const lowest, highest, needed = 10000, 25000, 5
	var config net.ListenConfig
	var free []int
	for range 1000 {
		port := lowest + rand.IntN(highest-lowest)
		listener, err := config.Listen(ctx, "tcp", loopback(port))
		if err != nil {
			continue
		}
		defer listener.Close() // Held to the end, so that no port is picked twice.
		if free = append(free, port); len(free) == needed {
			return ports{free[0], free[1], free[2], free[3], free[4]}, nil
		}
	}
	return ports{}, errors.New("found no free ports on 127.0.0.1")
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (n *Node) writeConfig() error {
	plugins := slices.Clone(n.options.Plugins)
	lines := []string{"listeners.tcp.1 = " + loopback(n.ports.amqp)}
	if n.options.Management {
		plugins = append(plugins, "rabbitmq_management")
		lines = append(lines, "management.tcp.ip = 127.0.0.1", "management.tcp.port = "+strconv.Itoa(n.ports.management))
	}
	if tls := n.options.TLS; tls != nil {
		lines = append(lines,
			"listeners.ssl.1 = "+loopback(n.ports.tls),
			"ssl_options.cacertfile = "+tls.CAFile,
			"ssl_options.certfile = "+tls.CertFile,
			"ssl_options.keyfile = "+tls.KeyFile)
	}
	lines = append(lines, n.options.Config...)
	return errors.Join(
		os.WriteFile(n.path("rabbitmq.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600),
		os.WriteFile(n.path("enabled_plugins"), []byte("["+strings.Join(plugins, ",")+"].\n"), 0o600))
}

// environment is built from nothing, so that the caller's own RabbitMQ and
// Erlang settings cannot point the node at another broker's files.
func (n *Node) environment() []string {
	// Every Erlang VM gets these, the short-lived ones too. None may start an
	// epmd: that one would detach itself from the process group.
	const erlang = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 2:2 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
	return []string{
		"PATH=" + n.install.path,
		"HOME=" + n.dir,
		"LANG=C.UTF-8",
		"ERL_AFLAGS=" + erlang,
		"ERL_CRASH_DUMP_SECONDS=0",
		"ERL_MAX_PORTS=65536",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		fmt.Sprintf("ERL_EPMD_PORT=%d", n.ports.epmd),
		fmt.Sprintf("RABBITMQ_DIST_PORT=%d", n.ports.distribution),
		"RABBITMQ_NODENAME=" + n.name(),
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + n.options.Erlang,
		"RABBITMQ_CONF_ENV_FILE=" + n.path("absent-env.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + n.path("absent-advanced.config"),
		"RABBITMQ_CONFIG_FILE=" + n.path("rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + n.path("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + n.path("data"),
		"RABBITMQ_LOG_BASE=" + n.path("log"),
	}
}
