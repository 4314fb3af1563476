package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"modernc.org/sqlite"
)

// Small rows carry their checksum in two generated columns, so that no statement can forget it:
// sum is stored with the row, and intact says whether the row still fits it. Readers ask for the rows that are intact.

//nolint:gochecknoinits // Every connection to a ledger needs the function, and the driver keeps one list of them.
func init() {
	_, _ = sqlite.Fdatasync(true) // As SQLite's usual builds do. A system without that call goes on with fsync.
	sqlite.MustRegisterFunction("tracker_checksum", &sqlite.FunctionImpl{NArgs: -1, Deterministic: true, VolatileArgs: true, Scalar: rowChecksum})
}

// checksum is CRC-32C, which processors compute themselves.
func checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

func rowChecksum(_ *sqlite.FunctionContext, columns []driver.Value) (driver.Value, error) {
	var sum uint32
	numbers := make([]byte, 0, 9*len(columns))
	for _, column := range columns {
		switch value := column.(type) {
		case int64:
			numbers = binary.LittleEndian.AppendUint64(append(numbers, 'i'), uint64(value))
		case string:
			sum, numbers = checksum(sum, []byte(value)), binary.LittleEndian.AppendUint64(append(numbers, 't'), uint64(len(value)))
		case []byte:
			sum, numbers = checksum(sum, value), binary.LittleEndian.AppendUint64(append(numbers, 'b'), uint64(len(value)))
		default:
			numbers = append(numbers, 0)
		}
	}
	return int64(checksum(sum, numbers)), nil
}

// addChecksums is migration 10.
func addChecksums(ctx context.Context, tx *sql.Tx) error {
	for table := range strings.FieldsSeq(`ledger journal aliases keys gaps notices actions audited_legs jobs job_outcomes job_groups selections
		credentials handled captures capture_marks group_notes snapshots publish_keys early_events waiting_reports damage`) {
		if err := addChecksumColumns(ctx, tx, table); err != nil {
			return fmt.Errorf("add checksums to %s: %w", table, err)
		}
	}
	return closeOldTail(ctx, tx)
}

// addChecksumColumns makes a table anew, because SQLite cannot add a stored column to one.
func addChecksumColumns(ctx context.Context, tx *sql.Tx, table string) error {
	columns, err := selectValue[string](ctx, tx, "SELECT group_concat(name, ', ' ORDER BY cid) FROM pragma_table_info(?)", table)
	if err != nil {
		return err
	}
	schema, err := selectColumn[string](ctx, tx, "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type != 'table'", table)
	if err != nil {
		return err
	}
	_, definition, _ := strings.Cut(schema[0], "(")
	sum := "tracker_checksum(" + columns + ")"
	statements := []string{
		"CREATE TABLE checked (sum INTEGER AS (" + sum + ") STORED, intact INTEGER AS (sum IS " + sum + "), " + definition,
		"INSERT INTO sqlite_sequence SELECT 'checked', seq FROM sqlite_sequence WHERE name = '" + table + "'",
		"INSERT INTO checked SELECT " + columns + " FROM " + table,
		"DROP TABLE " + table,
		"ALTER TABLE checked RENAME TO " + table,
	}
	for _, statement := range append(statements, schema[1:]...) {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// closeOldTail makes a block of the raw tail, whose contents had no checksum at all.
func closeOldTail(ctx context.Context, tx *sql.Tx) error {
	rows, err := selectAll(ctx, tx, (*storedRow).columns, "SELECT start, data FROM tail ORDER BY start")
	if err != nil || len(rows) == 0 {
		return err
	}
	zstd, err := newCompressor()
	if err != nil {
		return err
	}
	start, tail := rows[0].key, []byte(nil)
	for _, row := range rows {
		tail = append(tail, row.data...)
	}
	if start > 0 || len(tail) > 1 {
		block := make([]byte, blockSize)
		copy(block, tail)
		number := start / blockSize
		if _, err := tx.ExecContext(ctx, "INSERT INTO blocks SELECT ?, clock, ? FROM ledger", number, zstd.seal(nil, codecZstd, number, block)); err != nil {
			return err
		}
		start, tail = start+blockSize, nil
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM tail"); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "INSERT INTO tail VALUES (?, ?)", start, zstd.seal(nil, codecRaw, start, tail))
	return err
}
