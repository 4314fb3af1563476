package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tracker/tracker/internal/message"
)

// txn is the writer's connection while a transaction is open on it. Only the writer's goroutine uses it.
// Its statements take no context, because a write that has begun is never abandoned.
type txn struct {
	ledger *Ledger
	conn   *sql.Conn
	// lane is nil unless the ledger is shared.
	lane       *lane
	statements map[string]*sql.Stmt

	// unsynced means that the connection is set to commit without waiting for the disk.
	unsynced bool

	// changes is the version of what the transaction changes, or zero before it has asked.
	changes  message.Version
	contents *ContentReader

	stream     stream
	projection projection
}

// refused marks an error of the writer's connection.
func refused(err error) error {
	if err := explained(err); errors.Is(err, ErrWrite) {
		return err
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlite3.SQLITE_ERROR {
		return fmt.Errorf("%w: %w; its schema may be damaged: %s", ErrWrite, err, salvageAdvice)
	}
	return fmt.Errorf("%w: %w", ErrWrite, explained(err))
}

func (tx *txn) prepared(query string) (*sql.Stmt, error) {
	statement, ok := tx.statements[query]
	if ok {
		return statement, nil
	}
	statement, err := tx.conn.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, refused(err)
	}
	tx.statements[query] = statement
	return statement, nil
}

func (tx *txn) exec(query string, args ...any) error {
	statement, err := tx.prepared(query)
	if err != nil {
		return err
	}
	if _, err := statement.ExecContext(context.Background(), args...); err != nil {
		return refused(err)
	}
	return nil
}

// QueryContext lets a txn stand wherever the read pool can.
func (tx *txn) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := tx.prepared(query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(context.Background(), args...)
	if err != nil {
		return nil, refused(err)
	}
	return rows, nil
}

// transact runs work in a durable transaction. After a failure it forgets all that it had cached.
func (tx *txn) transact(work func(*txn) error) error { return tx.run(false, work) }

// transactUnsynced is transact for work that the journal would bring about again. It does not wait for the disk:
// a power cut undoes it whole or not at all, and the next durable commit covers it too.
func (tx *txn) transactUnsynced(work func(*txn) error) error { return tx.run(true, work) }

func (tx *txn) run(unsynced bool, work func(*txn) error) error {
	if tx.lane != nil {
		return tx.runShared(unsynced, work)
	}
	if unsynced != tx.unsynced {
		pragma := "PRAGMA synchronous = FULL"
		if unsynced {
			pragma = "PRAGMA synchronous = NORMAL"
		}
		// SQLite acts on a pragma as it prepares it.
		if _, err := tx.conn.ExecContext(context.Background(), pragma); err != nil {
			return refused(err)
		}
		tx.unsynced = unsynced
	}
	if err := tx.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	tx.changes = 0
	tx.contents.forgetAll()
	err := work(tx)
	if err == nil {
		err = tx.flush()
	}
	if err == nil {
		tx.ledger.versions.committing.Store(tx.changes != 0)
		defer tx.ledger.versions.committing.Store(false)
		err = tx.exec("COMMIT")
	}
	if err != nil {
		_ = tx.exec("ROLLBACK") // It fails only if SQLite has rolled back by itself.
		tx.stream, tx.projection = stream{}, projection{}
	} else if tx.changes != 0 {
		tx.ledger.versions.committed.Store(int64(tx.changes))
	}
	return err
}

func (tx *txn) close() error {
	if tx.conn == nil {
		return nil
	}
	var err error
	for _, statement := range tx.statements {
		err = errors.Join(err, statement.Close())
	}
	err = errors.Join(err, tx.conn.Close())
	tx.conn, tx.statements = nil, nil
	return err
}

// querier is the read pool or a txn.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// eachRow runs a query and visits its rows while visit returns true. columns says where in a T each column goes.
func eachRow[T any](ctx context.Context, q querier, columns func(*T) []any, visit func(*T) bool, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return explained(err)
	}
	defer rows.Close()
	var row, empty T
	into := columns(&row)
	for rows.Next() {
		row = empty
		if err := rows.Scan(into...); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err) // The tables are strict, so only damage changes a column's type.
		}
		if !visit(&row) {
			break
		}
	}
	return explained(rows.Err())
}

// selectAll is eachRow that returns the rows. With an error, it returns those before it.
func selectAll[T any](ctx context.Context, q querier, columns func(*T) []any, query string, args ...any) (all []T, err error) {
	err = eachRow(ctx, q, columns, func(row *T) bool {
		all = append(all, *row)
		return true
	}, query, args...)
	return all, err
}

// readable makes do with the rows before any damage, for reads that a start depends on. The scrub reports the damage.
func readable[T any](rows []T, err error) ([]T, error) {
	if errors.Is(err, ErrDamaged) {
		return rows, nil
	}
	return rows, err
}

// selectColumn is selectAll for a query with one column.
func selectColumn[T any](ctx context.Context, q querier, query string, args ...any) ([]T, error) {
	return selectAll(ctx, q, func(value *T) []any { return []any{value} }, query, args...)
}

// selectValue is selectColumn for at most one row. With none it returns the zero T.
func selectValue[T any](ctx context.Context, q querier, query string, args ...any) (value T, err error) {
	values, err := selectColumn[T](ctx, q, query, args...)
	if len(values) > 0 {
		value = values[0]
	}
	return value, err
}

// fallible makes an iterator from a walk that can fail. The error is the last thing yielded.
func fallible[T any](walk func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := walk(func(value T) bool { return yield(value, nil) }); err != nil {
			var none T
			yield(none, err)
		}
	}
}
