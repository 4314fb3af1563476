package ledger

import (
	"context"
	"encoding/binary"
	"hash/crc32"
)

// continuityName names a row of the table continuity.
type continuityName string

const (
	savedCommits    continuityName = "commits"
	savedRestores   continuityName = "restores"
	savedCauseRules continuityName = "cause rules"
	savedJumps      continuityName = "clock jumps"
)

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func withoutChecksum(stored string) (string, error) {
	end := len(stored) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE([]byte(stored[:end])) != binary.BigEndian.Uint32([]byte(stored[end:])) {
		return "", ErrDamaged
	}
	return stored[:end], nil
}

func encodeNumbers(numbers ...int64) []byte {
	var data []byte
	for _, n := range numbers {
		data = appendNumber(data, n)
	}
	return withChecksum(data)
}

func decodeNumbers(stored string) (numbers []int64, err error) {
	data, err := withoutChecksum(stored)
	for d := (decoder{rest: data}); err == nil && d.more(); err = d.err {
		numbers = append(numbers, d.number())
	}
	return numbers, err
}

func (tx *txn) saveNumbers(name continuityName, numbers ...int64) error {
	return tx.exec("INSERT OR REPLACE INTO continuity VALUES (?, ?)", name, encodeNumbers(numbers...))
}

// loadNumbers returns none for a row that was never saved.
func loadNumbers(ctx context.Context, q querier, name continuityName) ([]int64, error) {
	rows, err := selectColumn[string](ctx, q, "SELECT data FROM continuity WHERE name = ?", name)
	if len(rows) == 0 {
		return nil, err
	}
	return decodeNumbers(rows[0])
}
