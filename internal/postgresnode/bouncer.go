package postgresnode

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
)

// Bouncer is a private PgBouncer in transaction mode, in front of every database of a node.
// Before 1.21, as in Debian 12, it does not support named prepared statements.
type Bouncer struct{ server }

// StartBouncer puts a PgBouncer in front of the server of a URL from Node.URL. Each
// database gets poolSize connections to that server; fewer make clients share them more.
func StartBouncer(ctx context.Context, serverURL string, poolSize int) (*Bouncer, error) {
	target, err := url.Parse(serverURL)
	if err != nil {
		return nil, errors.New("the server's URL cannot be read")
	}
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return nil, errors.New("PgBouncer is not installed: run `scripts/need pgbouncer`")
		}
	}
	password, _ := target.User.Password()
	b := &Bouncer{}
	if b.server, err = prepare(ctx, program, password); err != nil {
		return nil, err
	}
	b.command.Env = append(b.command.Env, "SETTINGS="+strings.Join([]string{
		"[databases]",
		fmt.Sprintf("* = host=%s port=%s", target.Hostname(), target.Port()),
		"[pgbouncer]",
		"listen_addr = 127.0.0.1",
		"listen_port = " + strconv.Itoa(b.port),
		"unix_socket_dir =",
		"auth_type = scram-sha-256",
		"auth_file = users",
		"pool_mode = transaction",
		"default_pool_size = " + strconv.Itoa(poolSize),
		"max_client_conn = 500",
		"server_login_retry = 1",
		"log_connections = 0",
		"log_disconnections = 0",
	}, "\n"))
	const configure = `umask 077 && echo "$SETTINGS" >pgbouncer.ini && printf '"tracker" "%s"\n' "$PGPASSWORD" >users`
	if err := b.run(ctx, configure, "", "pgbouncer.ini"); err != nil {
		return nil, errors.Join(err, b.Stop())
	}
	return b, nil
}

// Through gives a URL of the same database that leads through the bouncer.
func (b *Bouncer) Through(databaseURL string) (string, error) {
	through, err := url.Parse(databaseURL)
	if err != nil {
		return "", errors.New("the database's URL cannot be read")
	}
	through.Host = b.Addr()
	return through.String(), nil
}
