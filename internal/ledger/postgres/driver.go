package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// maxQueued is the bytes of arguments at which a transaction's writes are sent, although nothing waits for them.
	maxQueued = 4 << 20
	// doubtAfter is how long a connection may be idle before it is tried, in case the server has closed it.
	doubtAfter   = time.Second
	readOnlyCode = "25006"

	// The ledger's statements are short and have their indexes. Statistics of tables that change this fast only mislead,
	// and to compile a statement or start workers for it takes longer than to run it.
	plannerSettings = "set_config('enable_seqscan', 'off', %[1]t), set_config('jit', 'off', %[1]t), set_config('max_parallel_workers_per_gather', '0', %[1]t)"
	skipSync        = "SELECT set_config('synchronous_commit', 'off', true)"
	// writeSettings make a commit wait for the disk and for any synchronous standby, whatever the server's default.
	writeSettings = `SELECT CASE WHEN current_setting('synchronous_commit') != 'remote_apply' THEN set_config('synchronous_commit', 'on', true) END,
		set_config('idle_in_transaction_session_timeout', '30s', true), set_config('tracker.bytes', '0', true)`
)

type connector struct {
	database *Database
	// limit is zero unless the connections are watched.
	limit    time.Duration
	unsynced bool
}

func (c connector) Driver() driver.Driver { return c }

func (c connector) Open(string) (driver.Conn, error) { return c.Connect(context.Background()) }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	made, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return made, nil
}

func (c connector) connect(ctx context.Context) (*conn, error) {
	made := &conn{connector: c, reach: c.database.reach(), readOnlyRefusals: c.database.readOnlyRefusals.Load()}
	ctx, done, err := made.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if made.pg, err = pgx.ConnectConfig(ctx, c.database.config); err != nil {
		return nil, made.failure(err)
	}
	if !c.database.pooled {
		if _, err := made.pg.Exec(ctx, "SELECT "+fmt.Sprintf(plannerSettings, false)); err != nil {
			return nil, errors.Join(made.failure(err), made.Close())
		}
	}
	return made, nil
}

// conn is a connection for database/sql. In a transaction, a statement that returns nothing waits for the next one
// that does, or for the commit, and its error comes from there. So a transaction takes few round trips.
type conn struct {
	connector
	pg *pgx.Conn
	// reach is the Database's as of the connection's start. One from before an outage may lead nowhere.
	reach context.Context
	// readOnlyRefusals is likewise the Database's.
	readOnlyRefusals int64
	used             time.Time

	inTransaction bool
	queued        pgx.Batch
	queuedBytes   int
}

// bounded fails if nothing is to be sent.
func (c *conn) bounded(ctx context.Context) (_ context.Context, done func(), err error) {
	if c.used = time.Now(); c.limit == 0 {
		return ctx, func() {}, ctx.Err()
	} else if c.reach.Err() != nil {
		return nil, nil, c.failure(nil)
	}
	ctx, cancel := context.WithTimeout(ctx, c.limit)
	stop := context.AfterFunc(c.reach, cancel)
	return ctx, func() { stop(); cancel() }, nil
}

func (c *conn) failure(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == readOnlyCode {
		c.database.readOnlyRefusals.CompareAndSwap(c.readOnlyRefusals, c.readOnlyRefusals+1)
	}
	switch outage := context.Cause(c.reach); {
	case c.limit != 0 && outage != nil:
		return outage
	case pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded):
		return &Error{errors.New("no answer in time")} // Not wrapped, so that nobody takes it for their own context's.
	default:
		return &Error{err}
	}
}

// IsValid implements driver.Validator.
func (c *conn) IsValid() bool {
	return !c.pg.IsClosed() && !c.inTransaction && c.pg.PgConn().TxStatus() == 'I' && (c.limit == 0 || c.reach.Err() == nil) &&
		c.readOnlyRefusals == c.database.readOnlyRefusals.Load()
}

// ResetSession implements driver.SessionResetter.
func (c *conn) ResetSession(ctx context.Context) error {
	if !c.IsValid() {
		return driver.ErrBadConn
	} else if time.Since(c.used) < doubtAfter {
		return nil
	}
	ctx, done, err := c.bounded(ctx)
	if err != nil {
		return driver.ErrBadConn
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	if c.pg.Ping(ctx) != nil {
		return driver.ErrBadConn
	}
	return nil
}

// renew does for a connection that a writer keeps what the pool does for the others, since a server or a proxy may close one
// that is idle. If no new one can be had, the next statement fails on the old one.
func (c *conn) renew(ctx context.Context) {
	if c.inTransaction || c.ResetSession(ctx) == nil {
		return
	}
	if fresh, err := c.connect(ctx); err == nil {
		_ = c.Close()
		*c = *fresh
	}
}

func (c *conn) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.Close(ctx) // The server rolls back whatever was open.
	_ = c.pg.PgConn().Conn().Close()
	return nil
}

// CheckNamedValue implements driver.NamedValueChecker.
func (c *conn) CheckNamedValue(arg *driver.NamedValue) error {
	if list, ok := arg.Value.(List); ok {
		arg.Value = list.Elements()
		return nil
	}
	return driver.ErrSkip
}

// ExecContext implements driver.ExecerContext. It does not count rows: use RETURNING.
func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch query {
	case "BEGIN IMMEDIATE":
		c.renew(ctx)
		c.inTransaction = true
		c.queued.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		c.queued.Queue(writeSettings)
		c.queueSettings()
		return driver.ResultNoRows, nil
	case "BEGIN":
		c.inTransaction = true
		c.queued.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
		c.queueSettings()
		return driver.ResultNoRows, nil
	case "PRAGMA synchronous = NORMAL":
		query = skipSync
	case "COMMIT":
		return driver.ResultNoRows, c.Commit()
	case "ROLLBACK":
		return driver.ResultNoRows, c.Rollback()
	}
	if err := c.queue(query, args); err != nil || c.inTransaction && c.queuedBytes < maxQueued {
		return driver.ResultNoRows, err
	}
	return driver.ResultNoRows, c.flush(ctx, nil)
}

func (c *conn) queue(query string, args []driver.NamedValue) error {
	translated, values, err := c.database.dialect.translate(query, args)
	if err != nil {
		return err
	}
	for _, value := range values {
		data, _ := value.([]byte)
		c.queuedBytes += len(data) + 64
	}
	// The statements of one batch share a transaction, in which a vacuum cannot run.
	if !c.inTransaction && !strings.HasPrefix(translated, "VACUUM") {
		if c.queueSettings(); c.unsynced {
			c.queued.Queue(skipSync)
		}
	}
	c.queued.Queue(translated, values...)
	return nil
}

// queueSettings gives a transaction through a pooler what a connection of one's own has for good.
func (c *conn) queueSettings() {
	if c.database.pooled {
		c.queued.Queue("SELECT " + fmt.Sprintf(plannerSettings, true))
	}
}

func (c *conn) takeQueued() *pgx.Batch {
	batch := c.queued
	c.queued, c.queuedBytes = pgx.Batch{}, 0
	return &batch
}

// flush sends what is queued. unanswered, if set, joins a failure after which the statements may have run all the same.
func (c *conn) flush(ctx context.Context, unanswered error) error {
	batch := c.takeQueued()
	ctx, done, err := c.bounded(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err = c.pg.SendBatch(ctx, batch).Close(); err == nil {
		return nil
	} else if unanswered == nil || IsRefusal(err) || errors.Is(err, pgx.ErrTxCommitRollback) || errors.As(err, new(pgx.ErrPreprocessingBatch)) {
		return c.failure(err)
	}
	return fmt.Errorf("%w: %w", unanswered, c.failure(err))
}

// QueryContext implements driver.QueryerContext.
func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.queue(query, args); err != nil {
		return nil, err
	}
	batch := c.takeQueued()
	ctx, done, err := c.bounded(ctx)
	if err != nil {
		return nil, err
	}
	r := &rows{conn: c, results: c.pg.SendBatch(ctx, batch), done: done}
	for i := 1; i < batch.Len() && err == nil; i++ {
		_, err = r.results.Exec()
	}
	if err == nil {
		r.rows, err = r.results.Query()
	}
	if err == nil {
		err = r.advance()
	}
	if err != nil {
		_ = r.Close() // It has the same error.
		return nil, c.failure(err)
	}
	return r, nil
}

// BeginTx implements driver.ConnBeginTx. Those that write wait for each other, as in SQLite, but not for the ledger's writers.
func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.ReadOnly {
		_, err := c.ExecContext(ctx, "BEGIN", nil)
		return c, err
	}
	_, err := c.ExecContext(ctx, "BEGIN IMMEDIATE", nil)
	c.queued.Queue("SELECT set_config('idle_in_transaction_session_timeout', '5s', true)")
	c.queued.Queue("SELECT FROM tracker_format FOR UPDATE")
	return c, err
}

// Begin implements driver.Conn.
func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

// Commit implements driver.Tx. If it fails, the transaction is over all the same.
func (c *conn) Commit() error {
	c.queued.Queue("COMMIT").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	err := c.flush(context.Background(), ErrUnanswered)
	if c.inTransaction = false; err != nil {
		_ = c.Rollback() // A connection that cannot is not used again.
	}
	return err
}

// Rollback implements driver.Tx.
func (c *conn) Rollback() error {
	c.takeQueued()
	if c.inTransaction = false; c.pg.IsClosed() || c.pg.PgConn().TxStatus() == 'I' {
		return nil
	}
	c.queued.Queue("ROLLBACK")
	err := c.flush(context.Background(), nil)
	if err != nil {
		_ = c.Close() // That releases its locks.
	}
	return err
}

// Prepare implements driver.Conn. It is pgx that prepares statements, as it needs them.
func (c *conn) Prepare(query string) (driver.Stmt, error) { return prepared{c, query}, nil }

type prepared struct {
	conn  *conn
	query string
}

func (p prepared) Close() error { return nil }

func (p prepared) NumInput() int { return -1 }

func (p prepared) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return p.conn.ExecContext(ctx, p.query, args)
}

func (p prepared) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return p.conn.QueryContext(ctx, p.query, args)
}

func (p prepared) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }

func (p prepared) Query([]driver.Value) (driver.Rows, error) { return nil, errors.ErrUnsupported }
