package ledger

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// blockSize is how much content is compressed together. It is part of the ledger's format.
const blockSize = 64 << 10

const (
	packers      = 4
	packedAtOnce = chunkSize / blockSize
)

// stream is the writer's copy of the raw tail of the content stream.
type stream struct {
	loaded bool
	// floor is where the oldest block starts.
	floor     int64
	tailStart int64
	tail      []byte
	packed    [packedAtOnce][]byte
}

type contentRow struct {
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
func (tx *txn) store(pieces ...[]byte) (int64, error) {
	if err := tx.loadStream(); err != nil {
		return 0, err
	}
	s := &tx.stream
	offset := s.end()
	for _, data := range pieces {
		if err := tx.storeWholeBlocks(data); err != nil {
			return 0, err
		}
	}
	if s.end() == offset {
		return offset, nil
	}
	if s.tailStart > offset {
		if err := tx.exec("DELETE FROM tail"); err != nil {
			return 0, err
		}
	}
	// Even an empty row is written, because the tail records where the stream ends.
	start := max(offset, s.tailStart)
	return offset, tx.exec("INSERT OR REPLACE INTO tail VALUES (?, coalesce(?, x''))", start, s.tail[start-s.tailStart:])
}

func (s *stream) end() int64 { return s.tailStart + int64(len(s.tail)) }

// storeWholeBlocks stores the blocks that data completes, and keeps the rest of it in the tail.
func (tx *txn) storeWholeBlocks(data []byte) error {
	s := &tx.stream
	if missing := blockSize - len(s.tail); len(data) >= missing {
		s.tail = append(s.tail, data[:missing]...)
		blocks := [][]byte{s.tail}
		for data = data[missing:]; len(data) >= blockSize; data = data[blockSize:] {
			blocks = append(blocks, data[:blockSize])
		}
		for some := range slices.Chunk(blocks, packedAtOnce) {
			if err := tx.storeBlocks(some); err != nil {
				return err
			}
		}
		s.tail = s.tail[:0]
	}
	s.tail = append(s.tail, data...)
	return nil
}

// storeBlocks shares out the compression, which is half of the writer's work under load.
func (tx *txn) storeBlocks(blocks [][]byte) error {
	s := &tx.stream
	var next atomic.Int64
	pack := func() {
		for i := next.Add(1) - 1; i < int64(len(blocks)); i = next.Add(1) - 1 {
			s.packed[i] = tx.ledger.zstd.EncodeAll(blocks[i], s.packed[i][:0])
		}
	}
	var helpers sync.WaitGroup
	for range min(packers, len(blocks)/4) - 1 {
		helpers.Go(pack)
	}
	pack()
	helpers.Wait()
	for _, packed := range s.packed[:len(blocks)] {
		if err := tx.exec("INSERT INTO blocks VALUES (?, ?, ?)", s.tailStart/blockSize, tx.ledger.Now(), packed); err != nil {
			return err
		}
		s.tailStart += blockSize
	}
	return nil
}
