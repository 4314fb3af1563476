package ledger

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
)

// When a leg fails, its content is copied from the stream to a block that holds only failures of its page.
// Retention of traffic, and damage to it, then leave the failure alone.
// The offset of such a content is apartFrom, plus its page, its block's place among the page's, and its place in the block.
const (
	apartFrom         = 1 << 61
	failureBlockBits  = 19
	blocksPerPageBits = 10
	// maxApart is the largest content that is copied. A larger one fills blocks of its own already.
	maxApart = 4 * blockSize
)

func isApart(ref message.ContentRef) bool { return ref.Offset >= apartFrom }

func failureBlockOf(ref message.ContentRef) (number int64, from int) {
	return (ref.Offset - apartFrom) >> failureBlockBits, int(ref.Offset % (1 << failureBlockBits))
}

// failureBlocks is the range of the numbers of a page's blocks.
func (n pageNumber) failureBlocks() (first, last int64) {
	return int64(n) << blocksPerPageBits, int64(n+1)<<blocksPerPageBits - 1
}

// failureCopier gathers the next failure block of one page.
type failureCopier struct {
	tx       *txn
	page     *page
	contents *ContentReader
	// number is that of the block, once data has been started.
	number  int64
	started bool
	data    []byte
}

// copyApart copies the contents of an item's failed legs, and works out their class.
func (c *failureCopier) copyApart(item *Item) error {
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		ref := leg.Copy.Content
		if !isFailure(leg.State) || !ref.Stored() || ref.Size() == 0 || ref.Size() > maxApart || format.IsCurrentClass(ref.Class) {
			continue
		}
		data, err := c.contents.checked(context.Background(), ref)
		if isUnreadable(err) {
			c.tx.ledger.suspectPage(c.page.number)
			continue
		} else if err != nil {
			return err
		}
		moved := ref
		moved.Sum, moved.Class = contentSum(nil, data), format.ReplayClass(item.ID, splitContent(ref, data))
		// One in kept has a row of its own already, which a reader may be about to ask for.
		if !isApart(ref) && ref.Offset >= c.tx.stream.floor {
			if moved.Offset, err = c.add(item, ref, data); err != nil {
				return err
			}
		}
		item.replaceContent(ref.Offset, moved)
	}
	return nil
}

// add returns the content's new offset, or its old one if the page has no room for another block.
func (c *failureCopier) add(item *Item, ref message.ContentRef, data []byte) (offset int64, err error) {
	first, last := c.page.number.failureBlocks()
	if !c.started {
		c.started = true
		c.number, err = selectValue[int64](context.Background(), c.tx, "SELECT coalesce(max(block) + 1, ?1) FROM failure_blocks WHERE block BETWEEN ?1 AND ?2", first, last)
	}
	if err != nil || c.number > last {
		return ref.Offset, err
	}
	offset, c.data = apartFrom+c.number<<failureBlockBits+int64(len(c.data)), append(c.data, data...)
	ref.Sum = contentSum(nil, data)
	item.extraCopies = append(item.extraCopies, ref)
	if len(c.data) >= blockSize {
		err = c.finish()
	}
	return offset, err
}

func (c *failureCopier) finish() error {
	if len(c.data) == 0 {
		return nil
	}
	err := c.tx.writeFailureBlock(c.number, c.data)
	c.number, c.data = c.number+1, c.data[:0]
	return err
}

func (tx *txn) writeFailureBlock(number int64, data []byte) error {
	pr := &tx.projection
	tx.contentReader().forget(apartFrom + number<<failureBlockBits)
	pr.packed = tx.ledger.zstd.seal(pr.packed, codecMinLZ, number, data)
	return tx.exec("INSERT OR REPLACE INTO failure_blocks VALUES (?, ?)", number, pr.packed)
}

// trimFailureBlocks takes out of a page's blocks the contents that its messages no longer have.
func (tx *txn) trimFailureBlocks(p *page) error {
	first, last := p.number.failureBlocks()
	numbers, err := selectColumn[int64](context.Background(), tx, "SELECT block FROM failure_blocks WHERE block BETWEEN ? AND ?", first, last)
	if err != nil || len(numbers) == 0 {
		return err
	}
	wanted := map[int64][]message.ContentRef{}
	for item := range p.all {
		for ref := range item.contents {
			if number, _ := failureBlockOf(*ref); isApart(*ref) {
				wanted[number] = append(wanted[number], *ref)
			}
		}
	}
	for _, number := range numbers {
		if err := tx.trimFailureBlock(number, wanted[number]); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) trimFailureBlock(number int64, wanted []message.ContentRef) error {
	if len(wanted) == 0 {
		return tx.exec("DELETE FROM failure_blocks WHERE block = ?", number)
	}
	data, err := tx.ledger.readSealed(context.Background(), tx, nil, failureBlocksTable(), number, nil)
	if isUnreadable(err) {
		tx.ledger.suspectPage(pageNumber(number >> blocksPerPageBits))
		return tx.exec("DELETE FROM failure_blocks WHERE block = ?", number)
	} else if err != nil {
		return err
	}
	trimmed := make([]byte, len(data))
	for _, ref := range wanted {
		if _, from := failureBlockOf(ref); from+ref.Size() <= len(data) {
			copy(trimmed[from:], data[from:from+ref.Size()])
		}
	}
	if slices.Equal(trimmed, data) {
		return nil
	}
	return tx.writeFailureBlock(number, trimmed)
}
