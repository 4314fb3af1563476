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

// errDamagedContent is also ErrNotFound, so that whatever can do without a content does without this one.
var errDamagedContent = fmt.Errorf("%w, so the message's content is %w", ErrDamaged, ErrNotFound)

// refTo describes a content that is stored at an offset.
func refTo(offset int64, c *message.Content) message.ContentRef {
	return message.ContentRef{Offset: offset, PropertiesSize: len(c.Properties), BodySize: len(c.Body), Sum: contentSum(c.Properties, c.Body)}
}

// contentSum is never zero, which stands for no checksum.
func contentSum(properties, body []byte) uint32 {
	return max(checksum(checksum(0, properties), body), 1)
}

// Content reads a message's bytes, and checks them. It fails with ErrNotFound if they were not stored,
// and with ErrDamaged as well if they were and have been damaged.
func (l *Ledger) Content(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	return l.ContentReader().Read(ctx, ref)
}

// ContentReader reads the contents of many messages, unpacking shared blocks once. It is not safe for concurrent use.
type ContentReader struct {
	ledger *Ledger
	q      querier
	// recycles means that what is read is valid only until the next read.
	recycles bool
	blocks   [maxCachedBlocks]cachedBlock
	unpacked int
	ahead    struct{ blocks, failures, kept readAhead }
	// given counts the bytes of the contents that have been read.
	given int
}

type cachedBlock struct {
	start int64
	data  []byte
}

// ContentReader returns a new ContentReader.
func (l *Ledger) ContentReader() *ContentReader { return l.contentReader(l.reads) }

func (l *Ledger) contentReader(q querier) *ContentReader { return &ContentReader{ledger: l, q: q} }

// Read is Ledger.Content. The bytes must not be changed. They stay valid, unless the reader was given to a Derive.
func (r *ContentReader) Read(ctx context.Context, ref message.ContentRef) (message.Content, error) {
	if ref.Damaged {
		return message.Content{}, errDamagedContent
	} else if !ref.Stored() {
		return message.Content{}, fmt.Errorf("the message's content is %w", ErrNotFound)
	}
	data, err := r.checked(ctx, ref)
	if isUnreadable(err) {
		// Retention may just have taken it. The writer can tell.
		r.ledger.suspectContent(ref)
		if errors.Is(err, ErrDamaged) {
			return message.Content{}, errDamagedContent
		}
	}
	if err != nil {
		return message.Content{}, fmt.Errorf("read a message's content: %w", err)
	}
	r.given += len(data)
	return splitContent(ref, data), nil
}

func isUnreadable(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNotFound) }

func splitContent(ref message.ContentRef, data []byte) message.Content {
	return message.Content{Properties: data[:ref.PropertiesSize:ref.PropertiesSize], Body: data[ref.PropertiesSize:]}
}

// checked is the one way in which content is read.
func (r *ContentReader) checked(ctx context.Context, ref message.ContentRef) (data []byte, err error) {
	if isApart(ref) {
		data, err = r.fromFailureBlock(ctx, ref)
	} else if data, err = r.fromStream(ctx, ref); errors.Is(err, ErrNotFound) {
		data, err = r.fromKept(ctx, ref)
	}
	if err == nil && (len(data) != ref.Size() || ref.Sum != 0 && contentSum(nil, data) != ref.Sum) {
		return nil, ErrDamaged
	}
	return data, err
}

func (r *ContentReader) fromStream(ctx context.Context, ref message.ContentRef) (data []byte, err error) {
	for offset, end := ref.Offset, ref.Offset+int64(ref.Size()); offset < end; {
		from := offset % blockSize
		to := min(from+end-offset, blockSize)
		number := offset / blockSize
		offset += to - from
		// A block that holds nothing else is not worth keeping, so it is unpacked in place.
		if size := len(data); to-from == blockSize && data != nil {
			if data, err = r.appendBlock(ctx, data, number); err == nil && len(data)-size < blockSize {
				err = ErrNotFound
			}
			if err != nil {
				return nil, err
			}
			continue
		}
		block, err := r.block(ctx, number, int(to))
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
	}
	return data, nil
}

func (r *ContentReader) fromKept(ctx context.Context, ref message.ContentRef) ([]byte, error) {
	return r.ledger.readSealed(ctx, r.q, nil, keptTable(), ref.Offset, &r.ahead.kept)
}

func (r *ContentReader) fromFailureBlock(ctx context.Context, ref message.ContentRef) ([]byte, error) {
	number, from := failureBlockOf(ref)
	to := from + ref.Size()
	block, err := r.cached(ref.Offset-int64(from), to, func(dst []byte) ([]byte, error) {
		return r.ledger.readSealed(ctx, r.q, dst, failureBlocksTable(), number, &r.ahead.failures)
	})
	if err != nil {
		return nil, err
	}
	return block[from:to:to], nil
}

// block returns at least size bytes of a block of the stream, which may still be the tail.
func (r *ContentReader) block(ctx context.Context, number int64, size int) ([]byte, error) {
	return r.cached(number*blockSize, size, func(dst []byte) ([]byte, error) { return r.appendBlock(ctx, dst, number) })
}

func (r *ContentReader) appendBlock(ctx context.Context, dst []byte, number int64) ([]byte, error) {
	if r.ledger.shared != nil { // It has no tail.
		return r.ledger.readSealed(ctx, r.q, dst, blocksTable(), number, &r.ahead.blocks)
	}
	// One statement, so that it sees the bytes even as the tail becomes a block.
	rows, err := selectAll(ctx, r.q, (*storedRow).columns, `
		SELECT -1, data FROM blocks WHERE block = ?1
		UNION ALL SELECT start, data FROM tail WHERE start >= ?2 AND start < ?3`, number, number*blockSize, (number+1)*blockSize)
	if err == nil && len(rows) > 0 && rows[0].key < 0 {
		return r.ledger.zstd.unseal(dst, number, rows[0].data)
	}
	return append(dst, joinTail(nil, number*blockSize, rows)...), err
}

// cached returns at least size bytes of the block that starts at an offset.
func (r *ContentReader) cached(start int64, size int, unpack func(dst []byte) ([]byte, error)) ([]byte, error) {
	for i := range r.blocks {
		if cached := &r.blocks[i]; cached.start == start && len(cached.data) >= size {
			return cached.data, nil
		}
	}
	oldest := &r.blocks[r.unpacked%maxCachedBlocks]
	r.unpacked++
	// An empty one has been given to nobody. Each read of a kept content leaves one.
	if oldest.data == nil || !r.recycles && len(oldest.data) > 0 {
		oldest.data = nil
		if start < apartFrom {
			oldest.data = make([]byte, 0, blockSize+unpackSlack)
		}
	}
	data, err := unpack(oldest.data[:0])
	if *oldest = (cachedBlock{start, data}); err == nil && len(data) < size {
		err = ErrNotFound
	}
	return data, err
}

// forget drops a block that has been written again.
func (r *ContentReader) forget(start int64) {
	for i := range r.blocks {
		if cached := &r.blocks[i]; cached.start == start {
			cached.data = cached.data[:0]
		}
	}
}

// forgetAll keeps the blocks' memory. The reader may be nil.
func (r *ContentReader) forgetAll() {
	for i := 0; r != nil && i < len(r.blocks); i++ {
		r.blocks[i].data = r.blocks[i].data[:0]
	}
}

// contentReader is the writer's own. What it reads is valid until the next read.
func (tx *txn) contentReader() *ContentReader {
	if tx.contents == nil {
		tx.contents = &ContentReader{ledger: tx.ledger, q: tx, recycles: true}
	}
	return tx.contents
}
