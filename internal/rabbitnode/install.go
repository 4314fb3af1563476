package rabbitnode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// PrefixVariable names the environment variable that picks a RabbitMQ install,
// such as a conda-forge environment or a Homebrew prefix.
const PrefixVariable = "TRACKER_RABBITMQ_PREFIX"

// install is where RabbitMQ lives.
type install struct {
	scripts string // holds rabbitmq-server and rabbitmqctl
	path    string // a PATH on which its Erlang comes first
}

func (i install) script(name string) string { return filepath.Join(i.scripts, name) }

func findInstall() (install, error) {
	if prefix := os.Getenv(PrefixVariable); prefix != "" {
		absolute, err := filepath.Abs(prefix)
		if err != nil {
			return install{}, err
		}
		scripts, ok := scriptsUnder(absolute)
		if !ok {
			return install{}, fmt.Errorf("%s is %s, which holds no rabbitmq-server", PrefixVariable, prefix)
		}
		return install{scripts, filepath.Join(absolute, "bin") + ":" + os.Getenv("PATH")}, nil
	}
	if scripts, ok := scriptsUnder("/usr"); ok {
		return install{scripts, "/usr/bin:" + os.Getenv("PATH")}, nil
	}
	server, err := exec.LookPath("rabbitmq-server")
	if err != nil {
		return install{}, errors.New("RabbitMQ is not installed: run `scripts/need rabbitmq`, or set " + PrefixVariable)
	}
	scripts, ok := scriptsUnder(filepath.Dir(filepath.Dir(server)))
	if !ok {
		scripts = filepath.Dir(server)
	}
	return install{scripts, os.Getenv("PATH")}, nil
}

// scriptsUnder prefers lib/rabbitmq, because what Debian and conda-forge put on
// the PATH are wrappers that switch to the system's user and folders.
func scriptsUnder(prefix string) (string, bool) {
	for _, folder := range []string{"lib/rabbitmq/bin", "lib/rabbitmq/sbin", "sbin"} {
		scripts := filepath.Join(prefix, folder)
		if _, err := os.Stat(filepath.Join(scripts, "rabbitmq-server")); err == nil {
			return scripts, true
		}
	}
	return "", false
}
