package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// purgedAtOnce is roughly how many bytes of the index one step reads.
const purgedAtOnce = 2 << 20

// indexAgain takes the erasure's pages out of the index of keys, and adds what they still have. That also removes the
// hashes that earlier rules made. Meanwhile a lookup reads all those pages.
func (e *eraser) indexAgain(ctx context.Context) error {
	pages, err := e.pagesOf(ctx, e.job.ID)
	// The log comes first, because it is dealt into the other buckets.
	for end, width := int64(logBucket+1), int64(1); end > 0 && len(pages) > 0 && err == nil; {
		err = e.step(ctx, func(tx *txn, job *Job) error {
			for read := 0; end > 0 && read < purgedAtOnce; {
				first := max(end-width, 0)
				size, err := tx.purgeKeys(first, end, pages)
				if read, end = read+size, first; err != nil {
					return err
				}
				// Small buckets are read together, since each statement may be a round trip for which every writer waits.
				if size < purgedAtOnce/4 {
					width *= 2
				}
			}
			return tx.exec("UPDATE erasures SET unindexed = 1 WHERE action = ?", job.ID)
		})
	}
	if err != nil {
		return err
	}
	return e.onPages(ctx, pages, func(tx *txn, p *page) error {
		for item := range p.all {
			tx.projection.keys.add(item)
			for range item.contents {
				tx.projection.backlog.add(item.Seq, true)
				break
			}
		}
		return errors.Join(tx.writeKeys(), tx.writeKeyBacklog())
	})
}

// purgeKeys drops the keys in a range of buckets and on their shelves for some pages, which are in order. It returns the bytes that it has read.
func (tx *txn) purgeKeys(first, end int64, pages []pageNumber) (read int, _ error) {
	from, _ := shelvesOf(end - 1)
	_, to := shelvesOf(first)
	runs, err := selectAll(context.Background(), tx, (*storedRow).columns,
		"SELECT run, data FROM keys WHERE (run >= ? AND run < ? OR run >= ? AND run < ?) AND intact",
		first<<bucketShift, end<<bucketShift, from<<bucketShift, to<<bucketShift)
	for _, run := range runs {
		var rest []byte
		for key := range slices.Chunk([]byte(run.data), keySize) {
			if _, purged := slices.BinarySearch(pages, pageNumber(binary.BigEndian.Uint32(key[4:]))); !purged {
				rest = append(rest, key...)
			}
		}
		if read += len(run.data); len(rest) == 0 {
			err = errors.Join(err, tx.exec("DELETE FROM keys WHERE run = ?", run.key))
		} else if len(rest) < len(run.data) {
			err = errors.Join(err, tx.exec("UPDATE keys SET data = ? WHERE run = ?", rest, run.key))
		}
	}
	return read, err
}

// pagesOf lists, in order, the pages on which a job has acted.
func (e *eraser) pagesOf(ctx context.Context, job message.ActionID) ([]pageNumber, error) {
	return selectColumn[pageNumber](ctx, e.reads, "SELECT DISTINCT page FROM audited_legs WHERE action = ? ORDER BY page", job)
}

func (e *eraser) onPages(ctx context.Context, pages []pageNumber, work func(*txn, *page) error) error {
	return inSteps(ctx, e, pages, sweepPages, func(tx *txn, _ *Erasure, number pageNumber) error {
		p, err := tx.page(number)
		if err != nil {
			return err
		}
		return work(tx, p)
	})
}

// inSteps works through a list, some to each step.
func inSteps[T any](ctx context.Context, e *eraser, list []T, atOnce int, work func(*txn, *Erasure, T) error) error {
	for some := range slices.Chunk(list, atOnce) {
		err := e.step(ctx, func(tx *txn, job *Job) (err error) {
			for i := 0; i < len(some) && err == nil; i++ {
				err = work(tx, job.Stage.Erasure, some[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
