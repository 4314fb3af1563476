package postgres

import (
	"database/sql/driver"
	"encoding/binary"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// rows gives the values that SQLite would. It reads one row ahead, so that a failed statement fails its query.
type rows struct {
	conn    *conn
	results pgx.BatchResults
	rows    pgx.Rows
	done    func()

	columns []string
	hasRow  bool
}

func (r *rows) advance() error {
	if r.hasRow = r.rows.Next(); r.columns == nil {
		for _, field := range r.rows.FieldDescriptions() {
			r.columns = append(r.columns, field.Name)
		}
	}
	return r.rows.Err()
}

func (r *rows) Columns() []string { return r.columns }

func (r *rows) Close() error {
	defer r.done()
	if r.rows != nil {
		r.rows.Close()
	}
	if err := r.results.Close(); err != nil {
		return r.conn.failure(err)
	}
	return nil
}

func (r *rows) Next(into []driver.Value) (err error) {
	if !r.hasRow {
		return io.EOF
	}
	fields := r.rows.FieldDescriptions()
	for i, raw := range r.rows.RawValues() {
		switch field := &fields[i]; {
		case raw == nil:
			into[i] = nil
		case field.DataTypeOID == pgtype.ByteaOID && field.Format == pgtype.BinaryFormatCode:
			into[i] = slices.Clone(raw)
		case field.DataTypeOID == pgtype.Int8OID && field.Format == pgtype.BinaryFormatCode:
			into[i] = int64(binary.BigEndian.Uint64(raw))
		default:
			types := r.conn.pg.TypeMap()
			if known, ok := types.TypeForOID(field.DataTypeOID); !ok {
				into[i] = string(raw)
			} else if into[i], err = known.Codec.DecodeDatabaseSQLValue(types, field.DataTypeOID, field.Format, raw); err != nil {
				return r.conn.failure(err)
			} else if data, isBytes := into[i].([]byte); isBytes {
				into[i] = slices.Clone(data)
			}
		}
	}
	if err := r.advance(); err != nil {
		return r.conn.failure(err)
	}
	return nil
}
