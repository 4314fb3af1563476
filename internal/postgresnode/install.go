package postgresnode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// PrefixVariable names the environment variable that picks a PostgreSQL install,
// such as a conda-forge environment or /usr/lib/postgresql/15.
const PrefixVariable = "TRACKER_POSTGRES_PREFIX"

// findPrograms returns the folder that holds initdb and postgres.
func findPrograms() (string, error) {
	if prefix := os.Getenv(PrefixVariable); prefix != "" {
		if _, err := os.Stat(filepath.Join(prefix, "bin", "initdb")); err != nil {
			return "", fmt.Errorf("%s is %s, which holds no bin/initdb", PrefixVariable, prefix)
		}
		return filepath.Abs(filepath.Join(prefix, "bin"))
	}
	// Debian and Homebrew keep them off the PATH.
	for _, prefix := range []string{"/usr/lib/postgresql/*", "/opt/homebrew/opt/postgresql*", "/usr/local/opt/postgresql*"} {
		if found, _ := filepath.Glob(prefix + "/bin/initdb"); len(found) > 0 {
			return filepath.Dir(found[len(found)-1]), nil
		}
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL is not installed: run `scripts/need postgresql`, or set " + PrefixVariable)
	}
	return filepath.Dir(initdb), nil
}
