package ledger

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/message"
)

const (
	// blockSize is how much content is compressed together. It is part of the ledger's format.
	blockSize = 64 << 10
	// maxCachedBlocks bounds a ContentReader's memory.
	maxCachedBlocks = 32
)

// stream is the writer's copy of the raw tail of the content stream.
type stream struct {
	loaded    bool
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

// store appends to the content stream and returns where the data starts.
func (tx *txn) store(data []byte) (int64, error) {
	s := &tx.stream
	if !s.loaded {
		rows, err := selectAll(context.Background(), tx, (*contentRow).columns, "SELECT start, data FROM tail ORDER BY start")
		if err != nil {
			return 0, err
		}
		if len(rows) == 0 {
			return 0, errDamaged
		}
		s.loaded, s.tailStart = true, rows[0].start
		for _, row := range rows {
			s.tail = append(s.tail, row.data...)
		}
	}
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
		if err := tx.exec("INSERT INTO blocks VALUES (?, ?)", s.tailStart/blockSize, s.packed); err != nil {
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

// Content reads a message's bytes. It fails with ErrNotFound if they were not stored.
func (l *Ledger) Content(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	return l.ContentReader().Read(ctx, ref)
}

// ContentReader reads the contents of many messages, unpacking shared blocks once. It is not safe for concurrent use.
type ContentReader struct {
	ledger *Ledger
	blocks map[int64][]byte
}

// ContentReader returns a new ContentReader.
func (l *Ledger) ContentReader() *ContentReader {
	return &ContentReader{ledger: l, blocks: map[int64][]byte{}}
}

// Read is Ledger.Content. The bytes stay valid, and must not be changed while the reader is in use.
func (r *ContentReader) Read(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	if !ref.Stored() {
		return message.Content{}, fmt.Errorf("the message's content is %w", ErrNotFound)
	}
	var data []byte
	for offset, end := ref.Offset, ref.Offset+int64(ref.Size()); offset < end; {
		from := offset % blockSize
		to := min(from+end-offset, blockSize)
		block, err := r.block(ctx, offset/blockSize, int(to))
		if err != nil {
			return message.Content{}, fmt.Errorf("read a message's content: %w", err)
		}
		switch part := block[from:to:to]; {
		case len(part) == ref.Size():
			data = part
		case data == nil:
			data = append(make([]byte, 0, ref.Size()), part...)
		default:
			data = append(data, part...)
		}
		offset += to - from
	}
	return message.Content{Properties: data[:ref.PropertiesSize:ref.PropertiesSize], Body: data[ref.PropertiesSize:]}, nil
}

// block returns at least size bytes of a block, which may still be the tail.
func (r *ContentReader) block(ctx context.Context, number int64, size int) ([]byte, error) {
	if block := r.blocks[number]; len(block) >= size {
		return block, nil
	}
	// One statement, so that it sees the bytes even as the tail becomes a block.
	rows, err := selectAll(ctx, r.ledger.reads, (*contentRow).columns, `
		SELECT -1, data FROM blocks WHERE block = ?1
		UNION ALL SELECT start, data FROM tail WHERE start >= ?2 AND start < ?3 ORDER BY 1`,
		number, number*blockSize, (number+1)*blockSize)
	if err != nil {
		return nil, err
	}
	block := make([]byte, 0, blockSize)
	for _, row := range rows {
		if row.start >= 0 {
			block = append(block, row.data...)
		} else if block, err = r.ledger.zstd.DecodeAll(row.data, block); err != nil {
			return nil, fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	if len(block) < size {
		return nil, ErrNotFound
	}
	if len(r.blocks) >= maxCachedBlocks {
		clear(r.blocks)
	}
	r.blocks[number] = block
	return block, nil
}
