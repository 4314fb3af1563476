package capture

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/wire"
)

type fingerprint = [16]byte

// fingerprinter hashes a message so that a redelivery gives the same result. It reuses its memory.
type fingerprinter struct {
	headers wire.Table
	text    []byte
}

// of leaves out the headers that differ between deliveries, and the order of the rest, which adding those may change.
func (f *fingerprinter) of(properties wire.Properties, body []byte) fingerprint {
	headers := properties.Headers
	if properties.UnreadableHeaders != nil {
		headers = wire.SalvageTable(properties.UnreadableHeaders)
	}
	f.headers = slices.DeleteFunc(append(f.headers[:0], headers...), func(field wire.Field) bool {
		return format.ChangesWithDelivery(field.Key)
	})
	slices.SortStableFunc(f.headers, func(a, b wire.Field) int { return strings.Compare(a.Key, b.Key) })
	properties.Headers, properties.UnreadableHeaders, properties.Zero = f.headers, nil, wire.FlagHeaders
	f.text, _ = properties.Append(binary.BigEndian.AppendUint64(f.text[:0], uint64(len(body)))) // What was parsed can be written.
	return digest(f.text, body)
}

func digest(head, body []byte) fingerprint {
	hash := sha256.New()
	hash.Write(head)
	hash.Write(body)
	var sum [sha256.Size]byte
	return fingerprint(hash.Sum(sum[:0]))
}
