package postgres

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/jackc/pgx/v5"
)

// Facts is what a server says of itself, and of the ledger in it.
type Facts struct {
	// Version is like 150004, and Release like 15.4.
	Version       int
	Release, User string
	// Encrypted and Local are about the connection. Verified means that the server's certificate was checked.
	Encrypted, Verified, Local bool
	// Pooled means that a proxy such as PgBouncer is in between.
	Pooled, ReadOnly bool

	// Schema is empty if the user can use none.
	Schema    string
	CanCreate bool
	// Format is zero if there is no ledger. Owns means that the user may vacuum and migrate its tables.
	Format int64
	Owns   bool
	Nodes  []string

	Fsync, FullPageWrites, Checksums bool
	// WantsStandby means that commits wait for one. Of the connected Standbys, Synchronous are known to be waited for, and Hidden may be.
	WantsStandby                  bool
	Standbys, Synchronous, Hidden int
	// Room is how many more connections the user may open to the database.
	Room int
}

// Examine changes nothing, and needs no special rights.
func Examine(ctx context.Context, url string) (f Facts, err error) {
	d, err := parse(url)
	if err != nil {
		return f, err
	}
	pg, err := pgx.ConnectConfig(ctx, d.config)
	if err != nil {
		return f, fmt.Errorf("cannot reach %s: %w", d, &Error{err})
	}
	defer pg.Close(ctx)
	conn := pg.PgConn().Conn()
	address, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	f.Local = !isTCP || address.IP.IsLoopback()
	if _, f.Encrypted = conn.(*tls.Conn); f.Encrypted && d.config.TLSConfig != nil {
		f.Verified = !d.config.TLSConfig.InsecureSkipVerify || d.config.TLSConfig.VerifyPeerCertificate != nil
	}

	const plain = pgx.QueryExecModeSimpleProtocol
	var backend uint32
	var exists bool
	err = pg.QueryRow(ctx, `
		WITH own AS (SELECT tableowner FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'tracker_format')
		SELECT pg_backend_pid(), current_setting('server_version_num')::int, split_part(current_setting('server_version'), ' ', 1), current_user::text,
			current_setting('transaction_read_only')::bool, coalesce(current_schema()::text, ''), coalesce(has_schema_privilege(current_schema(), 'CREATE'), false),
			EXISTS (SELECT FROM own), EXISTS (SELECT FROM own WHERE pg_has_role(tableowner, 'USAGE')),
			current_setting('fsync')::bool, current_setting('full_page_writes')::bool, current_setting('data_checksums') = 'on',
			current_setting('synchronous_standby_names') != '', standbys.*,
			least(current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int - (SELECT sum(numbackends) FROM pg_stat_database),
				(SELECT nullif(datconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE datid = d.oid) FROM pg_database d WHERE datname = current_database()),
				(SELECT nullif(rolconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE usesysid = r.oid) FROM pg_roles r WHERE rolname = current_user))::int + 1
		FROM (SELECT count(*), count(*) FILTER (WHERE sync_state IN ('sync', 'quorum')), count(*) FILTER (WHERE sync_state IS NULL) FROM pg_stat_replication) standbys`,
		plain).Scan(&backend, &f.Version, &f.Release, &f.User, &f.ReadOnly, &f.Schema, &f.CanCreate, &exists, &f.Owns,
		&f.Fsync, &f.FullPageWrites, &f.Checksums, &f.WantsStandby, &f.Standbys, &f.Synchronous, &f.Hidden, &f.Room)
	if f.Pooled = backend != pg.PgConn().PID(); err == nil && exists {
		err = pg.QueryRow(ctx, "SELECT format FROM tracker_format", plain).Scan(&f.Format)
	}
	if err == nil && exists && f.Format <= Format() {
		var names [][]byte
		err = pg.QueryRow(ctx, `
			SELECT array_agg(name || CASE WHEN node = (SELECT node FROM lease) THEN ' (leader)'::bytea ELSE '' END ORDER BY node)
			FROM nodes, set_config('bytea_output', 'hex', true)
			WHERE seen_at > extract(epoch FROM clock_timestamp() - interval '5 s') * 1000000`, plain).Scan(&names)
		for _, name := range names {
			f.Nodes = append(f.Nodes, string(name))
		}
	}
	if err != nil {
		return f, fmt.Errorf("cannot use %s: %w", d, &Error{err})
	}
	return f, nil
}
