package ledger

import "context"

// blockSize is how much content is compressed together. It is part of the ledger's format.
const blockSize = 64 << 10

// stream is the writer's copy of the raw tail of the content stream.
type stream struct {
	loaded bool
	// floor is where the oldest block starts.
	floor     int64
	tailStart int64
	tail      []byte
	packed    []byte
}

type contentRow struct {
	// start is negative for a compressed block.
	start int64
	data  []byte
}

func (r *contentRow) columns() []any { return []any{&r.start, &r.data} }

func (tx *txn) loadStream() error {
	s := &tx.stream
	if s.loaded {
		return nil
	}
	rows, err := selectAll(context.Background(), tx, (*contentRow).columns, "SELECT start, data FROM tail ORDER BY start")
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return errDamaged
	}
	s.loaded, s.tailStart = true, rows[0].start
	for _, row := range rows {
		s.tail = append(s.tail, row.data...)
	}
	s.floor, err = selectValue[int64](context.Background(), tx, "SELECT coalesce(min(block) * ?, ?) FROM blocks", blockSize, s.tailStart)
	return err
}

// store appends to the content stream and returns where the data starts.
func (tx *txn) store(data []byte) (int64, error) {
	if err := tx.loadStream(); err != nil {
		return 0, err
	}
	s := &tx.stream
	offset := s.tailStart + int64(len(s.tail))
	if len(data) == 0 {
		return offset, nil
	}
	if len(s.tail)+len(data) >= blockSize {
		if err := tx.exec("DELETE FROM tail"); err != nil {
			return 0, err
		}
	}
	for len(s.tail)+len(data) >= blockSize {
		missing := blockSize - len(s.tail)
		s.packed = tx.ledger.zstd.EncodeAll(append(s.tail, data[:missing]...), s.packed[:0])
		if err := tx.exec("INSERT INTO blocks VALUES (?, ?, ?)", s.tailStart/blockSize, tx.ledger.Now(), s.packed); err != nil {
			return 0, err
		}
		if cap(s.tail) < blockSize {
			s.tail = make([]byte, 0, blockSize)
		}
		s.tailStart, s.tail, data = s.tailStart+blockSize, s.tail[:0], data[missing:]
	}
	// Even an empty row is written, because the tail records where the stream ends.
	start := s.tailStart + int64(len(s.tail))
	s.tail = append(s.tail, data...)
	return offset, tx.exec("INSERT OR REPLACE INTO tail VALUES (?, coalesce(?, x''))", start, data)
}
