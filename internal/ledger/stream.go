package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tracker/tracker/internal/message"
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

// joinTail appends to dst the bytes that the tail's rows give from start on. A row that is damaged or missing
// leaves wrong bytes or zeros in its place, which the checksums of the contents there give away.
func joinTail(dst []byte, start int64, rows []storedRow) []byte {
	for _, row := range rows {
		data := packedPart(row.data)
		if from := row.key - start; from >= 0 && from+int64(len(data)) < blockSize {
			dst = append(dst, make([]byte, max(int(from)+len(data)-len(dst), 0))...)
			copy(dst[from:], data)
		}
	}
	return dst
}

func (tx *txn) loadStream() error {
	s := &tx.stream
	if s.loaded {
		return nil
	}
	rows, err := selectAll(context.Background(), tx, (*storedRow).columns, "SELECT start, data FROM tail")
	if err != nil {
		return err
	}
	intact := slices.IndexFunc(rows, func(row storedRow) bool { return hasIntactSeal(row.key, row.data) })
	if intact >= 0 {
		s.tailStart = rows[intact].key - rows[intact].key%blockSize
	} else if s.tailStart, err = tx.guessTailStart(rows); err != nil {
		return err
	}
	s.loaded, s.tail = true, joinTail(nil, s.tailStart, rows)
	floor := "SELECT coalesce(min(block) * ?, ?) FROM blocks"
	if tx.lane != nil {
		floor = "SELECT n FROM counters WHERE name = 'floor'" // A block before the first may be on its way.
	}
	if s.floor, err = selectValue[int64](context.Background(), tx, floor, blockSize, s.tailStart); err != nil {
		return err
	}
	for _, row := range rows {
		if !hasIntactSeal(row.key, row.data) {
			tx.ledger.suspectContent(message.ContentRef{Offset: max(s.tailStart, 1), BodySize: blockSize})
			return errors.Join(tx.recordDamage(damagedRow("tail", row.key), row.data), tx.rewriteTail())
		}
	}
	return nil
}

// guessTailStart is for a tail with no intact row.
func (tx *txn) guessTailStart(rows []storedRow) (int64, error) {
	var stated int64
	if len(rows) > 0 {
		stated = max(rows[0].key-rows[0].key%blockSize, 0)
	}
	return selectValue[int64](context.Background(), tx, "SELECT coalesce((max(block) + 1) * ?, ?) FROM blocks", blockSize, stated)
}

func (tx *txn) rewriteTail() error {
	if err := tx.exec("DELETE FROM tail"); err != nil {
		return err
	}
	return tx.writeTailFrom(tx.stream.tailStart)
}

// writeTailFrom writes even an empty row, because the tail records where the stream ends.
func (tx *txn) writeTailFrom(start int64) error {
	s := &tx.stream
	s.packed[0] = tx.ledger.zstd.seal(s.packed[0], codecRaw, start, s.tail[start-s.tailStart:])
	return tx.exec("INSERT OR REPLACE INTO tail VALUES (?, ?)", start, s.packed[0])
}

// store appends to the content stream and returns where the data starts.
func (tx *txn) store(pieces ...[]byte) (int64, error) {
	if tx.lane != nil {
		return tx.storeInOwnBlocks(pieces)
	} else if err := tx.loadStream(); err != nil {
		return 0, err
	}
	s := &tx.stream
	if s.end() == 0 {
		s.tail = append(s.tail, 0) // Offset 0 means "not stored".
	}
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
		return offset, tx.rewriteTail()
	}
	return offset, tx.writeTailFrom(offset)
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
			s.packed[i] = tx.ledger.zstd.seal(s.packed[i], codecMinLZ, s.tailStart/blockSize+i, blocks[i])
		}
	}
	var helpers sync.WaitGroup
	for range min(packers, len(blocks)/4) - 1 {
		helpers.Go(pack)
	}
	pack()
	helpers.Wait()
	insert := "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)"
	if tx.lane != nil {
		insert = "INSERT INTO blocks VALUES (?, ?, ?)" // Never another node's.
	}
	for _, packed := range s.packed[:len(blocks)] {
		if err := tx.exec(insert, s.tailStart/blockSize, tx.ledger.Now(), packed); err != nil {
			return err
		}
		s.tailStart += blockSize
	}
	return nil
}
