package ledger

import (
	"context"
	"time"
)

// vacuumEvery is far below autovacuum's minute, in which a busy ledger leaves several times its journal and newest pages dead.
const vacuumEvery = 3 * time.Second

// sharedUsage has the bytes that the writers have counted as Used, and the rest of the tables' files as Free.
func (l *Ledger) sharedUsage(ctx context.Context) (Usage, error) {
	usages, err := selectAll(ctx, l.reads, func(u *Usage) []any { return []any{&u.Used, &u.Free} }, `
		SELECT used, greatest(files - used, 0) FROM (SELECT greatest(sum(bytes), 0) AS used FROM writers) counted,
			(SELECT sum(relpages::bigint) * current_setting('block_size')::bigint AS files FROM pg_class WHERE oid IN (
				SELECT unnest(ARRAY[c.oid, c.reltoastrelid]) FROM pg_class c WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'writers'::regclass))) sized`)
	if len(usages) == 0 {
		return Usage{}, err
	}
	return usages[0], err
}

// keepVacuumed frees the room of dead rows until ctx ends, so that new ones take it.
func (l *Ledger) keepVacuumed(ctx context.Context) {
	for pause(ctx, vacuumEvery); ctx.Err() == nil; {
		began := time.Now()
		// A vacuum reads every index of its table, so a large one waits for more dead rows.
		err := l.vacuum(ctx, "t.n_dead_tup + coalesce(toast.n_dead_tup, 0) > 500 + (t.n_live_tup + coalesce(toast.n_live_tup, 0)) / 25")
		if err != nil && ctx.Err() == nil && l.Failure() == nil {
			l.log.Warn("cannot vacuum the ledger", "error", err)
		}
		pause(ctx, max(vacuumEvery, 10*time.Since(began)))
	}
}

// vacuum does so to the ledger's tables that meet a condition on their statistics t, and on those of their toast.
func (l *Ledger) vacuum(ctx context.Context, condition string) error {
	tables, err := selectColumn[string](ctx, l.shared.control, `
		SELECT c.oid::regclass::text FROM pg_class c JOIN pg_stat_all_tables t ON t.relid = c.oid LEFT JOIN pg_stat_all_tables toast ON toast.relid = c.reltoastrelid
		WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'writers'::regclass) AND pg_has_role(relowner, 'USAGE') AND (`+condition+")")
	for i := 0; i < len(tables) && err == nil; i++ {
		// Giving back the end of a file would lock the table against the writers.
		_, err = l.shared.control.ExecContext(ctx, "VACUUM (TRUNCATE false, SKIP_LOCKED) "+tables[i])
	}
	return explained(err)
}
