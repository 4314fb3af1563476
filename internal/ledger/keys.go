package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// The keys table finds pages by message id, correlation id or parent. An index
// with a row for each key would be written in random order, which halves the
// ledger's speed. So keys are logged as they come, and now and then the log is
// dealt into buckets by hash. A lookup reads one bucket and the log.
const (
	keySize    = 8 // a hash and a page number
	keyBuckets = 256
	// The log is the bucket after the last. A row's key is its bucket, then a counter.
	logBucket   = keyBuckets
	bucketShift = 32

	maxLoggedKeys = 32 << 10
	maxLogRows    = 256
)

// keyLog is the writer's view of the log.
type keyLog struct {
	fresh      []byte
	counted    bool
	rows, size int
}

func hashKey(key []byte) uint32 { return crc32.ChecksumIEEE(key) }

func (k *keyLog) add(item *Item) {
	add := func(key []byte) {
		k.fresh = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(k.fresh, hashKey(key)), uint32(pageOf(item.Seq)))
	}
	if item.MessageID != "" {
		add([]byte(item.MessageID))
	}
	if item.CorrelationID != "" {
		add([]byte(item.CorrelationID))
	}
	if !item.Parent.IsZero() {
		add(item.Parent[:])
	}
}

func (tx *txn) writeKeys() error {
	k := &tx.projection.keys
	if len(k.fresh) == 0 {
		return nil
	}
	if !k.counted {
		sizes, err := readable(selectColumn[int](context.Background(), tx, "SELECT length(data) FROM keys WHERE run >= ?", logBucket<<bucketShift))
		if err != nil {
			return err
		}
		k.counted, k.rows = true, len(sizes)
		for _, size := range sizes {
			k.size += size
		}
	}
	k.rows, k.size = k.rows+1, k.size+len(k.fresh)
	keys := k.fresh
	k.fresh = k.fresh[:0]
	if k.rows <= maxLogRows && k.size < maxLoggedKeys*keySize {
		return tx.appendKeys(logBucket, keys)
	}
	logged, err := selectColumn[[]byte](context.Background(), tx, "DELETE FROM keys WHERE run >= ? AND intact RETURNING data", logBucket<<bucketShift)
	if err != nil {
		return err
	}
	keys = bytes.Join(append(logged, keys), nil)
	if len(keys) < maxLoggedKeys*keySize {
		k.rows, k.size = 1, len(keys)
		return tx.appendKeys(logBucket, keys)
	}
	k.rows, k.size = 0, 0
	var buckets [keyBuckets][]byte
	for key := range slices.Chunk(keys, keySize) {
		buckets[key[0]] = append(buckets[key[0]], key...)
	}
	for bucket, keys := range buckets {
		if len(keys) > 0 {
			if err := tx.appendKeys(int64(bucket), keys); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *txn) appendKeys(bucket int64, keys []byte) error {
	return tx.exec("INSERT INTO keys VALUES (coalesce((SELECT max(run) + 1 FROM keys WHERE run >= ?1 AND run < ?2), ?1), ?3)",
		bucket<<bucketShift, (bucket+1)<<bucketShift, keys)
}

// pagesWithKey returns the pages that may hold a message with the key, in no order. It fails with ErrDamaged if it cannot tell.
func (l *Ledger) pagesWithKey(ctx context.Context, key []byte) ([]pageNumber, error) {
	hash := hashKey(key)
	bucket := int64(hash >> 24)
	// One statement, so that a page that an erasure is indexing again is found in one part or the other.
	rows, err := selectAll(ctx, l.reads, (*storedRow).columns, `
		SELECT -1, CASE WHEN intact THEN data END FROM keys WHERE run >= ? AND run < ? OR run >= ?
		UNION ALL SELECT page, NULL FROM audited_legs WHERE action IN (SELECT action FROM erasures WHERE unindexed = 1)`,
		bucket<<bucketShift, (bucket+1)<<bucketShift, logBucket<<bucketShift)
	var pages []pageNumber
	for _, row := range rows {
		run := row.data
		if row.key >= 0 {
			pages = append(pages, pageNumber(row.key))
		} else if run == nil {
			l.suspectTables()
			return nil, ErrDamaged
		}
		for ; len(run) >= keySize; run = run[keySize:] {
			if binary.BigEndian.Uint32(run) == hash {
				pages = append(pages, pageNumber(binary.BigEndian.Uint32(run[4:])))
			}
		}
	}
	return pages, err
}

// pruneKeys drops a bucket's keys for the pages before frontier that retention has emptied.
func (tx *txn) pruneKeys(bucket int64, frontier pageNumber) error {
	ctx := context.Background()
	runs, err := selectColumn[[]byte](ctx, tx, "DELETE FROM keys WHERE run >= ? AND run < ? AND intact RETURNING data", bucket<<bucketShift, (bucket+1)<<bucketShift)
	if err != nil || len(runs) == 0 {
		return err
	}
	remaining, err := selectColumn[pageNumber](ctx, tx, "SELECT page FROM spans WHERE page < ? ORDER BY page", frontier)
	if err != nil {
		return err
	}
	var keys []byte
	for key := range slices.Chunk(bytes.Join(runs, nil), keySize) {
		page := pageNumber(binary.BigEndian.Uint32(key[4:]))
		if _, remains := slices.BinarySearch(remaining, page); remains || page >= frontier {
			keys = append(keys, key...)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return tx.appendKeys(bucket, keys)
}
