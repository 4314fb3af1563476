package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
)

// The keys table finds pages by message id, correlation id or parent. An index
// with a row for each key would be written in random order, which halves the
// ledger's speed. So keys are logged as they come, and now and then the log is
// dealt into buckets by hash, and a bucket that has grown into its shelves.
// A lookup reads the log, one bucket and one shelf.
const (
	keySize    = 8 // a hash and a page number
	keyBuckets = 256
	// The log is the bucket after the last. A row's key is its bucket, then a counter.
	logBucket   = keyBuckets
	bucketShift = 32

	maxLoggedKeys = 32 << 10
	maxLogRows    = 256

	// Shelves are numbered like buckets, from -1 down.
	bucketShelves = 16
	// A bucket is dealt at one to three times this size, so that not all are at once.
	fullBucket = 8 << 10
	// placesAtOnce is how many buckets and shelves one statement reads.
	placesAtOnce = 1024
)

// keyLog is the writer's view of the log.
type keyLog struct {
	fresh      []byte
	counted    bool
	rows, size int
}

func hashKey(key []byte) uint32 { return crc32.ChecksumIEEE(key) }

func bucketOf(hash uint32) int64 { return int64(hash >> 24) }

func shelfOf(hash uint32) int64 { return -1 - int64(hash>>20) }

// shelvesOf is the range of a bucket's shelves. The log's are always empty.
func shelvesOf(bucket int64) (from, to int64) {
	return -(bucket + 1) * bucketShelves, -bucket * bucketShelves
}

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
	return dealKeys(keys, bucketOf, tx.addToBucket)
}

// dealKeys passes add the keys of each bucket or shelf.
func dealKeys(keys []byte, placeOf func(hash uint32) int64, add func(place int64, keys []byte) error) error {
	dealt := map[int64][]byte{}
	for key := range slices.Chunk(keys, keySize) {
		place := placeOf(binary.BigEndian.Uint32(key))
		dealt[place] = append(dealt[place], key...)
	}
	for _, place := range slices.Sorted(maps.Keys(dealt)) {
		if err := add(place, dealt[place]); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) addToBucket(bucket int64, keys []byte) error {
	size, err := selectValue[int64](context.Background(), tx, "SELECT coalesce(sum(length(data)), 0) FROM keys WHERE run >= ? AND run < ?", bucket<<bucketShift, (bucket+1)<<bucketShift)
	if err != nil {
		return err
	} else if size+int64(len(keys)) < fullBucket+2*fullBucket*bucket/keyBuckets {
		return tx.appendKeys(bucket, keys)
	}
	older, err := tx.takeKeys(bucket, bucket+1)
	if err != nil {
		return err
	}
	return dealKeys(append(older, keys...), shelfOf, tx.appendKeys)
}

// takeKeys removes and returns the keys in a range of buckets or shelves.
func (tx *txn) takeKeys(from, to int64) ([]byte, error) {
	runs, err := selectColumn[[]byte](context.Background(), tx, "DELETE FROM keys WHERE run >= ? AND run < ? AND intact RETURNING data", from<<bucketShift, to<<bucketShift)
	return bytes.Join(runs, nil), err
}

func (tx *txn) appendKeys(bucket int64, keys []byte) error {
	return tx.exec("INSERT INTO keys VALUES (coalesce((SELECT max(run) + 1 FROM keys WHERE run >= ?1 AND run < ?2), ?1), ?3)",
		bucket<<bucketShift, (bucket+1)<<bucketShift, keys)
}

// readKeys visits the rows of some buckets and shelves, and returns the pages that an erasure is indexing again. It fails with ErrDamaged.
func (l *Ledger) readKeys(ctx context.Context, places []int64, visit func(keys []byte)) (unindexed []pageNumber, _ error) {
	// Keys are only ever dealt to a lower place, so reading in this order misses none.
	slices.Sort(places)
	slices.Reverse(places)
	for some := range slices.Chunk(slices.Compact(places), placesAtOnce) {
		damaged := false
		// One statement, so that such a page is found in one part or the other.
		err := eachRow(ctx, l.reads, (*storedRow).columns, func(row *storedRow) bool {
			if visit(row.data); row.key >= 0 {
				unindexed = append(unindexed, pageNumber(row.key))
			}
			damaged = row.key < 0 && row.data == nil
			return !damaged
		}, `SELECT -1, CASE WHEN intact THEN data END FROM json_each(?) CROSS JOIN keys WHERE run >= value << 32 AND run < (value + 1) << 32
			UNION ALL SELECT page, NULL FROM audited_legs WHERE action IN (SELECT action FROM erasures WHERE unindexed = 1)`, numbers(some))
		if damaged {
			l.suspectTables()
			return nil, ErrDamaged
		} else if err != nil {
			return nil, err
		}
	}
	return unindexed, nil
}

// pagesWithKeys returns the pages that may hold a message with any of some keys, in no order. It fails with ErrDamaged if it cannot tell.
func (l *Ledger) pagesWithKeys(ctx context.Context, known *Lookups, keys ...string) (pages []pageNumber, _ error) {
	var places []int64
	if known == nil {
		known, places = &Lookups{found: map[uint32][]pageNumber{}}, []int64{logBucket}
	}
	// seen spares nearly every key in a row the map.
	var seen [1 << 10]uint64
	wanted := map[uint32][]pageNumber{}
	for _, key := range keys {
		hash := hashKey([]byte(key))
		if found, read := known.found[hash]; read {
			pages = append(pages, found...)
			continue
		}
		places, wanted[hash] = append(places, bucketOf(hash), shelfOf(hash)), nil
		seen[uint16(hash)/64] |= 1 << (hash % 64)
	}
	search := func(run []byte) {
		for ; len(run) >= keySize; run = run[keySize:] {
			if hash := binary.BigEndian.Uint32(run); seen[uint16(hash)/64]&(1<<(hash%64)) != 0 {
				if found, isWanted := wanted[hash]; isWanted {
					wanted[hash] = appendPage(found, pageNumber(binary.BigEndian.Uint32(run[4:])))
				}
			}
		}
	}
	if len(wanted) > 0 {
		search(known.log)
		unindexed, err := l.readKeys(ctx, places, search)
		if err != nil {
			return nil, err
		}
		known.unindexed = append(known.unindexed, unindexed...)
	}
	for hash, found := range wanted {
		pages, known.found[hash] = append(pages, found...), found
	}
	return append(pages, known.unindexed...), nil
}

// appendPage leaves out a page that is the last already.
func appendPage(pages []pageNumber, page pageNumber) []pageNumber {
	if len(pages) > 0 && pages[len(pages)-1] == page {
		return pages
	}
	return append(pages, page)
}

// pruneKeys drops a bucket's keys for the pages before frontier that retention has emptied.
func (tx *txn) pruneKeys(bucket int64, frontier pageNumber) error {
	ctx := context.Background()
	inBucket, err := tx.takeKeys(bucket, bucket+1)
	shelved, shelvesErr := tx.takeKeys(shelvesOf(bucket))
	if err = errors.Join(err, shelvesErr); err != nil || len(inBucket)+len(shelved) == 0 {
		return err
	}
	remaining, err := selectColumn[pageNumber](ctx, tx, "SELECT page FROM spans WHERE page < ? ORDER BY page", frontier)
	if err != nil {
		return err
	}
	var keys []byte
	for key := range slices.Chunk(append(shelved, inBucket...), keySize) {
		page := pageNumber(binary.BigEndian.Uint32(key[4:]))
		if _, remains := slices.BinarySearch(remaining, page); remains || page >= frontier {
			keys = append(keys, key...)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return tx.addToBucket(bucket, keys)
}
