package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// Opening a body can be slow, so the writer never does. It notes which messages have new contents, and IndexKeys
// follows. A lookup reads those messages too, so it is right however far behind IndexKeys is.

// keyBacklog is what the writer has to add to the backlog. A message that may have a trace id is in both lists.
type keyBacklog struct{ all, traced []message.Seq }

// mayBeTraced is true of all properties with a header named b3, or with "trace" in its name as it is usually spelled.
func mayBeTraced(properties []byte) bool {
	return bytes.Contains(properties, []byte("race")) || bytes.Contains(properties, []byte("RACE")) ||
		bytes.Contains(properties, []byte("\x02b3")) || bytes.Contains(properties, []byte("\x02B3"))
}

func (b *keyBacklog) add(seq message.Seq, traced bool) {
	if b.all = append(b.all, seq); traced {
		b.traced = append(b.traced, seq)
	}
}

func (tx *txn) writeKeyBacklog() error {
	pr := &tx.projection
	b := pr.backlog
	if pr.backlog = (keyBacklog{b.all[:0], b.traced[:0]}); len(b.all) == 0 {
		return nil
	}
	if pr.keyRules == nil {
		rules, err := selectAll(context.Background(), tx, (*storedRule).columns, "SELECT rule, traced AND intact, from_page FROM key_rules")
		if err != nil {
			return err
		}
		pr.keyRules = &rules
	}
	seqs := b.traced
	if slices.ContainsFunc(*pr.keyRules, func(r storedRule) bool { return !r.Traced }) {
		seqs = b.all
	}
	if len(seqs) == 0 || len(*pr.keyRules) == 0 {
		return nil
	}
	var data []byte
	var previous message.Seq
	for _, seq := range seqs {
		data, previous = binary.AppendVarint(data, int64(seq-previous)), seq
	}
	return tx.exec("INSERT INTO key_backlog SELECT coalesce(max(n), 0) + 1, ? FROM key_backlog", data)
}

// readKeyBacklog returns the positions in up to limit rows, in order, and the last of those rows.
func (l *Ledger) readKeyBacklog(ctx context.Context, limit int) (seqs []message.Seq, last int64, err error) {
	rows, err := selectAll(ctx, l.reads, (*storedRow).columns, "SELECT n, CASE WHEN intact THEN data END FROM key_backlog ORDER BY n LIMIT ?", limit)
	for _, row := range rows {
		if last = row.key; row.data == nil {
			return nil, last, ErrDamaged
		}
		var seq message.Seq
		for distance, size := binary.Varint(row.data); size > 0; distance, size = binary.Varint(row.data) {
			seq, row.data = seq+message.Seq(distance), row.data[size:]
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs), last, err
}
