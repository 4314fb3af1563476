// Package postgres lets the ledger's statements, which are written for SQLite, run on PostgreSQL.
// It is all that knows how the two differ: the schema, the dialect, and a driver that sends a transaction's writes together.
//
// Nothing outlives a transaction on a connection that may be shared, so it works through PgBouncer.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tracker/tracker/internal/secreturl"
)

// connectLimit applies unless the URL has a connect_timeout.
const connectLimit = 5 * time.Second

// ErrUnanswered marks a commit that was sent and not answered. It may have taken effect.
var ErrUnanswered = errors.New("the answer to a commit was lost")

// Error is a failure of the database, or of the way to it.
type Error struct{ cause error }

func (e *Error) Error() string { return "PostgreSQL: " + e.cause.Error() }

func (e *Error) Unwrap() error { return e.cause }

// IsRefusal reports whether the database itself answered with an error, and goes on working.
func IsRefusal(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.SeverityUnlocalized == "ERROR"
}

// Unmet is the text that a statement gave to tracker_require, if that is what err is about.
func Unmet(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == "TR001" {
		return answer.Message
	}
	return ""
}

// IsURL reports whether a ledger's location names a database, and not a folder.
func IsURL(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && (scheme == "postgres" || scheme == "postgresql")
}

// Database is the way to one ledger's database. It is safe for concurrent use.
type Database struct {
	config *pgx.ConnConfig
	// pooled means that a connection is a proxy's, which may give each transaction to another of the server's.
	pooled  bool
	dialect dialect
	// readOnlyRefusals counts the times that a write was refused as read-only. Connections from before are not used again:
	// they may lead to a primary that is now a standby, or have been opened while the database was set to be read-only.
	readOnlyRefusals atomic.Int64

	mu sync.Mutex
	// reachable ends, with the cause, when the database is found to be out of reach.
	reachable context.Context
	giveUp    context.CancelCauseFunc
}

// Missing says what to do about a database that has no ledger.
type Missing bool

// The choices.
const (
	Create Missing = true
	Refuse Missing = false
)

// Connect brings the schema up to date.
func Connect(ctx context.Context, url string, missing Missing) (*Database, error) {
	d, err := parse(url)
	if err != nil {
		return nil, err
	}
	pg, err := pgx.ConnectConfig(ctx, d.config)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the ledger in %s: %w", d, &Error{err})
	}
	defer pg.Close(ctx)
	var backend uint32
	if err = pg.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend); err == nil {
		err = migrate(ctx, pg, missing)
	}
	if err == nil {
		err = d.dialect.readTables(ctx, pg)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the ledger in %s: %w", d, err)
	}
	// A pooler makes up the process id that it tells a client. Named statements are twice as fast, and need a connection of one's own.
	if d.pooled = backend != pg.PgConn().PID(); d.pooled {
		d.config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	d.SetReachable(nil)
	return d, nil
}

// Describe names the database of a URL, without its secrets. It fails if the URL cannot be used.
func Describe(url string) (string, error) {
	d, err := parse(url)
	if err != nil {
		return "", err
	}
	return d.String(), nil
}

func parse(url string) (*Database, error) {
	// An unescaped / or ? in a password would make a host of the user, and a database of the rest. Errors would then show it.
	scheme, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	// The login ends at the last @, as in a broker's URL. To pgx it ends at the first, and the rest of the password is a host.
	login := rest[:max(strings.LastIndex(rest[:end], "@"), 0)]
	config, err := pgx.ParseConfig(scheme + "://" + strings.ReplaceAll(login, "@", "%40") + rest[len(login):])
	if err != nil || !IsURL(url) || strings.Contains(rest[end:], "@") {
		return nil, errors.New("the ledger's URL must look like postgres://user:password@host:5432/database?sslmode=require, " +
			"and any file that it names must be readable; " + secreturl.EscapeAdvice)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectLimit
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "tracker"
	}
	// Among several hosts, a standby will not do.
	if config.ValidateConnect == nil && strings.Contains(rest[len(login):end], ",") {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	return &Database{config: config}, nil
}

func (d *Database) String() string {
	return fmt.Sprintf("the database %q on %s", d.config.Database, net.JoinHostPort(d.config.Host, strconv.Itoa(int(d.config.Port))))
}

// OpenWatched returns connections whose statements end with their context or after a limit, and fail at once while the database is out of reach.
func (d *Database) OpenWatched(limit time.Duration) *sql.DB {
	return sql.OpenDB(connector{database: d, limit: limit})
}

// OpenUnsynced returns connections on which a statement outside a transaction waits for no disk and no standby.
func (d *Database) OpenUnsynced() *sql.DB { return sql.OpenDB(connector{database: d, unsynced: true}) }

// SetReachable takes nil, or the reason why the database is out of reach. It reports whether that is a change.
func (d *Database) SetReachable(failure error) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	was := d.reachable != nil && d.reachable.Err() == nil
	if failure != nil {
		d.giveUp(failure)
	} else if !was {
		d.reachable, d.giveUp = context.WithCancelCause(context.Background())
	}
	return was != (failure == nil)
}

func (d *Database) reach() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reachable
}

// IsReachable is false from when SetReachable is given a failure, until it is given none.
func (d *Database) IsReachable() bool { return d.reach().Err() == nil }
