package ledger

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
)

// addKeys indexes the ids from one number up to another, 128 to a page.
func (f *fixture) addKeys(from, to int) {
	for ; from < to; from += maxLoggedKeys {
		f.ok(f.write(f.t.Context(), func(tx *txn) error {
			log := &tx.projection.keys
			for i := from; i < min(from+maxLoggedKeys, to); i++ {
				log.fresh = binary.BigEndian.AppendUint64(log.fresh, uint64(hashKey(fmt.Append(nil, "order-", i)))<<32|uint64(i/pageSize))
			}
			return tx.writeKeys()
		}))
	}
}

func TestKeysAreFoundInTheLogInBucketsAndOnShelves(t *testing.T) {
	t.Parallel()
	const early, all, kept = 100, 10*maxLoggedKeys + 200, 1000 * pageSize
	f := newFixture(t)
	f.addKeys(0, early)
	recent, err := f.Lookups(t.Context())
	f.ok(err)
	f.addKeys(early, all)
	finds := func(recent *Lookups, i int) bool {
		pages, err := f.pagesWithKeys(t.Context(), recent, "absent", fmt.Sprint("order-", i))
		f.ok(err)
		return slices.Contains(pages, pageNumber(i/pageSize))
	}
	if shelved, err := selectValue[int](t.Context(), f.reads, "SELECT count(*) FROM keys WHERE run < 0"); shelved == 0 || !finds(recent, early-1) || !finds(nil, all-1) {
		t.Errorf("%d rows are on shelves, or a key in the log is not found: %v", shelved, err)
	}
	f.ok(f.write(t.Context(), func(tx *txn) (err error) {
		for bucket := int64(0); bucket < keyBuckets/8 && err == nil; bucket++ {
			err = tx.pruneKeys(bucket, kept/pageSize)
		}
		for bucket := int64(0); bucket < keyBuckets && err == nil; bucket++ {
			_, err = tx.purgeKeys(bucket, bucket+1, []pageNumber{0})
		}
		return err
	}))
	for i := range pageSize {
		if finds(nil, i) {
			t.Errorf("key %d has outlived the purge of its page", i)
		}
	}
	for i := pageSize; i < all; i += 499 {
		if pruned := i < kept && bucketOf(hashKey(fmt.Append(nil, "order-", i))) < keyBuckets/8; finds(nil, i) == pruned {
			t.Errorf("key %d: pruned and found are both %t", i, pruned)
		}
	}
}

// BenchmarkKeys looks up 300 ids among ten million.
func BenchmarkKeys(b *testing.B) {
	f := newFixture(b)
	f.addKeys(0, 10_000_000)
	var keys []string
	for i := range 300 {
		keys = append(keys, fmt.Sprint("order-", i*33_333))
	}
	for b.Loop() {
		_, err := f.pagesWithKeys(b.Context(), nil, keys...)
		f.ok(err)
	}
}
