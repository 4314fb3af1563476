package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/tracker/tracker/internal/message"
)

const (
	// maxCachedBlocks bounds a ContentReader's memory.
	maxCachedBlocks = 8
	// unpackSlack lets zstd copy in whole words up to a block's end.
	unpackSlack = 64
)

// Content reads a message's bytes. It fails with ErrNotFound if they were not stored.
func (l *Ledger) Content(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	return l.ContentReader().Read(ctx, ref)
}

// ContentReader reads the contents of many messages, unpacking shared blocks once. It is not safe for concurrent use.
type ContentReader struct {
	zstd *compressor
	q    querier
	// recycles means that what is read is valid only until the next read.
	recycles bool
	blocks   [maxCachedBlocks]cachedBlock
	unpacked int
	// given counts the bytes of the contents that have been read.
	given int
}

type cachedBlock struct {
	number int64
	data   []byte
}

// ContentReader returns a new ContentReader.
func (l *Ledger) ContentReader() *ContentReader { return l.contentReader(l.reads) }

func (l *Ledger) contentReader(q querier) *ContentReader {
	return &ContentReader{zstd: l.zstd, q: q}
}

// Read is Ledger.Content. The bytes must not be changed. They stay valid, unless the reader was given to a Derive.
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
	r.given += len(data)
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
	for i := range r.blocks {
		if cached := &r.blocks[i]; cached.number == number && len(cached.data) >= size {
			return cached.data, nil
		}
	}
	oldest := &r.blocks[r.unpacked%maxCachedBlocks]
	r.unpacked++
	// An empty one has been given to nobody. Each read of a kept content leaves one.
	if oldest.data == nil || !r.recycles && len(oldest.data) > 0 {
		oldest.data = make([]byte, 0, blockSize+unpackSlack)
	}
	into := unpacker{zstd: r.zstd, data: oldest.data[:0]}
	oldest.data = into.data
	// One statement, so that it sees the bytes even as the tail becomes a block.
	_, err := selectAll(ctx, r.q, func(start *int64) []any { return []any{start, &into.raw, &into} }, `
		SELECT block, false, data FROM blocks WHERE block = ?1
		UNION ALL SELECT start, true, data FROM tail WHERE start >= ?2 AND start < ?3 ORDER BY 1`,
		number, number*blockSize, (number+1)*blockSize)
	if err != nil {
		return nil, err
	}
	if *oldest = (cachedBlock{number, into.data}); len(into.data) < size {
		return nil, ErrNotFound
	}
	return into.data, nil
}
