package postgresnode

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// StartStandby boots a copy of the node that follows it, and returns once the node's commits wait for that copy.
// They then wait for as long as it is away, unless another takes its place. The node may be a promoted standby.
func (n *Node) StartStandby(ctx context.Context) (*Node, error) {
	clone := fmt.Sprintf("pg_basebackup --pgdata=data --host=127.0.0.1 --port=%d --username=tracker --write-recovery-conf --checkpoint=fast --no-sync", n.port)
	standby, err := start(ctx, n.options, n.password, clone)
	if err != nil {
		return nil, err
	}
	const waits = "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming')"
	if err := n.setStandbys(ctx, "*", waits); err != nil {
		return nil, errors.Join(err, standby.Stop())
	}
	return standby, nil
}

// Promote makes a standby take writes, with no standby of its own. Kill the node that it followed first.
func (n *Node) Promote(ctx context.Context) error {
	if err := Exec(ctx, n.URL(), "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return n.setStandbys(ctx, "", "SELECT NOT pg_is_in_recovery() AND current_setting('synchronous_standby_names') = ''")
}

// setStandbys says whom commits wait for, and returns once a query gives true.
func (n *Node) setStandbys(ctx context.Context, names, done string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, n.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range []string{"ALTER SYSTEM SET synchronous_standby_names = '" + names + "'", "SELECT pg_reload_conf()"} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	for {
		var holds bool
		if err := conn.QueryRow(ctx, done).Scan(&holds); err != nil {
			return fmt.Errorf("wait for %s: %w", done, err)
		} else if holds {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}
