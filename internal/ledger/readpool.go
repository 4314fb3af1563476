package ledger

import (
	"context"
	"database/sql"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"
)

// readPool is the readers' connections. It prepares each query once, so none may be built from users' text.
type readPool struct {
	*sql.DB
	// heedsContext is for statements that nothing else would end.
	heedsContext bool

	mu         sync.Mutex
	statements map[string]*sql.Stmt
}

func newReadPool(db *sql.DB) *readPool {
	db.SetMaxOpenConns(maxReaders + 1)
	db.SetMaxIdleConns(maxReaders)
	db.SetConnMaxIdleTime(time.Minute)
	return &readPool{DB: db, statements: map[string]*sql.Stmt{}}
}

// QueryContext heeds ctx only before it starts. Statements are short, and watching ctx takes two goroutines for each.
func (p *readPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	statement, err := p.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	if !p.heedsContext {
		ctx = context.WithoutCancel(ctx)
	}
	return statement.QueryContext(ctx, args...)
}

func (p *readPool) prepared(ctx context.Context, query string) (statement *sql.Stmt, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if statement = p.statements[query]; statement == nil {
		if statement, err = p.PrepareContext(ctx, query); err == nil {
			p.statements[query] = statement
		}
	}
	return statement, err
}

// paddedList writes some values, at least one, for an IN. It repeats the first to give few lengths, since each stays prepared.
func paddedList(values []any) (list string, args []any) {
	args = slices.Clone(values)
	for bits.OnesCount(uint(len(args))) > 1 {
		args = append(args, args[0])
	}
	return "(?" + strings.Repeat(", ?", len(args)-1) + ")", args
}
