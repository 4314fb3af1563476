package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// maxCachedBlocks bounds a ContentReader's memory.
const maxCachedBlocks = 32

// Content reads a message's bytes. It fails with ErrNotFound if they were not stored.
func (l *Ledger) Content(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	return l.ContentReader().Read(ctx, ref)
}

// ContentReader reads the contents of many messages, unpacking shared blocks once. It is not safe for concurrent use.
type ContentReader struct {
	zstd   *compressor
	q      querier
	blocks map[int64][]byte
}

// ContentReader returns a new ContentReader.
func (l *Ledger) ContentReader() *ContentReader { return l.contentReader(l.reads) }

func (l *Ledger) contentReader(q querier) *ContentReader {
	return &ContentReader{zstd: l.zstd, q: q, blocks: map[int64][]byte{}}
}

// Read is Ledger.Content. The bytes stay valid, and must not be changed while the reader is in use.
func (r *ContentReader) Read(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	if !ref.Stored() {
		return message.Content{}, fmt.Errorf("the message's content is %w", ErrNotFound)
	}
	data, err := r.fromStream(ctx, ref)
	if errors.Is(err, ErrNotFound) {
		data, err = r.fromKept(ctx, ref)
	}
	if err != nil {
		return message.Content{}, fmt.Errorf("read a message's content: %w", err)
	}
	return message.Content{Properties: data[:ref.PropertiesSize:ref.PropertiesSize], Body: data[ref.PropertiesSize:]}, nil
}

func (r *ContentReader) fromStream(ctx context.Context, ref message.ContentRef) (data []byte, err error) {
	for offset, end := ref.Offset, ref.Offset+int64(ref.Size()); offset < end; {
		from := offset % blockSize
		to := min(from+end-offset, blockSize)
		block, err := r.block(ctx, offset/blockSize, int(to))
		if err != nil {
			return nil, err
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
	return data, nil
}

func (r *ContentReader) fromKept(ctx context.Context, ref message.ContentRef) ([]byte, error) {
	packed, err := selectValue[[]byte](ctx, r.q, "SELECT data FROM kept WHERE start = ?", ref.Offset)
	if err != nil {
		return nil, err
	} else if packed == nil {
		return nil, ErrNotFound
	}
	data, err := r.zstd.DecodeAll(packed, nil)
	if err != nil || len(data) != ref.Size() {
		return nil, errors.Join(errDamaged, err)
	}
	return data, nil
}

// block returns at least size bytes of a block, which may still be the tail.
func (r *ContentReader) block(ctx context.Context, number int64, size int) ([]byte, error) {
	if block := r.blocks[number]; len(block) >= size {
		return block, nil
	}
	block, err := r.unpack(ctx, number, nil)
	if err != nil {
		return nil, err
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

func (r *ContentReader) unpack(ctx context.Context, number int64, into []byte) ([]byte, error) {
	// One statement, so that it sees the bytes even as the tail becomes a block.
	rows, err := selectAll(ctx, r.q, (*contentRow).columns, `
		SELECT -1, data FROM blocks WHERE block = ?1
		UNION ALL SELECT start, data FROM tail WHERE start >= ?2 AND start < ?3 ORDER BY 1`,
		number, number*blockSize, (number+1)*blockSize)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrNotFound
	}
	block := slices.Grow(into[:0], blockSize)
	for _, row := range rows {
		if row.start >= 0 {
			block = append(block, row.data...)
		} else if block, err = r.zstd.DecodeAll(row.data, block); err != nil {
			return nil, fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	return block, nil
}
