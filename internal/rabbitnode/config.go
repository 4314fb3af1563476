package rabbitnode

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/child"
)

type ports struct {
	amqp, tls, management, epmd, distribution int
}

func (n *Node) writeConfig() error {
	plugins := slices.Clone(n.options.Plugins)
	lines := []string{"listeners.tcp.1 = " + child.Loopback(n.ports.amqp)}
	if n.options.Management {
		plugins = append(plugins, "rabbitmq_management")
		lines = append(lines, "management.tcp.ip = 127.0.0.1", "management.tcp.port = "+strconv.Itoa(n.ports.management))
	}
	if tls := n.options.TLS; tls != nil {
		lines = append(lines,
			"listeners.ssl.1 = "+child.Loopback(n.ports.tls),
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
