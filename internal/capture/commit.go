package capture

import "context"

// commitAll commits whatever has arrived, batch after batch, so batches grow when the disk is slow.
func (d *drain) commitAll(ctx context.Context) error {
	var batch []*letter
	// The letters up to the tag awaited were in the queue when the other nodes were last waited for.
	awaited, waiting := uint64(0), uint64(d.currentStatus().Depth)
	for {
		select {
		case l := <-d.inbox:
			batch = append(batch[:0], l)
		case <-ctx.Done():
			return ctx.Err()
		}
		for len(batch) < maxBatch && len(d.inbox) > 0 {
			batch = append(batch, <-d.inbox)
		}
		// Another node may have seen a letter's publish or rejection, and not committed that yet.
		if batch[len(batch)-1].tag > awaited {
			awaited = max(d.received.Load(), waiting)
			if err := d.service.ledger.AwaitOthers(ctx); err != nil {
				return err
			}
		}
		if err := d.commit(ctx, batch); err != nil {
			return err
		}
		var bytes int64
		for _, l := range batch {
			bytes += memorySize(l.content)
		}
		d.room.Release(bytes)
		clear(batch)
	}
}

func (d *drain) commit(ctx context.Context, batch []*letter) error {
	arrivals := d.recorder.duplicates.arrivals
	arrivals.Lock()
	defer arrivals.Unlock()
	record := d.currentRecord()
	entries, marks, err := d.recorder.prepare(ctx, batch, &record)
	if err != nil {
		return err
	}
	record.Strikes, record.Fault = 0, ""
	l := d.service.ledger
	at := l.Now()
	// The commit is never cancelled: without its outcome, the count of captured messages could be wrong.
	if err := l.CommitCaptured(context.WithoutCancel(ctx), record, entries, at, marks); err != nil {
		return err
	}
	arrivals.note(batch, d.spec.Queue, at)
	d.update(func() { d.record, d.status.Depth = record, max(d.status.Depth-len(batch), 0) })
	d.committed.Store(&position{batch[len(batch)-1].tag, at})
	select {
	case d.advanced <- struct{}{}:
	default:
	}
	return nil
}
