package ledger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"runtime"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/minio/minlz"
)

// A large row is sealed: a byte that names its codec, the packed data, and a checksum of both and of the row's key.

// codec says how a sealed row is packed. Its numbers are stored in ledgers: append only.
type codec byte

const (
	codecRaw codec = iota + 1
	codecZstd
	// codecQuickZstd leaves out entropy coding. Pages are read often.
	codecQuickZstd
	// codecMinLZ packs nearly three times as fast as that. It takes at most minlz.MaxBlockSize.
	codecMinLZ
	// codecBareZstd is the first byte of a zstd frame, as formats before 9 stored it. The frame has its own checksum.
	codecBareZstd codec = 0x28
)

// maxUnpacked is above the largest message that a broker takes.
const maxUnpacked = 1 << 30

// compressor packs and unpacks. It is safe for concurrent use.
type compressor struct {
	full, quick *zstd.Encoder
	decoder     *zstd.Decoder
}

func newCompressor() (*compressor, error) {
	level, window, unchecked := zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10), zstd.WithEncoderCRC(false)
	full, fullErr := zstd.NewWriter(nil, level, window, unchecked, zstd.WithEncoderConcurrency(min(packers, runtime.GOMAXPROCS(0))))
	quick, quickErr := zstd.NewWriter(nil, level, window, unchecked, zstd.WithEncoderConcurrency(1), zstd.WithNoEntropyCompression(true))
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(maxReaders), zstd.WithDecoderMaxMemory(maxUnpacked))
	return &compressor{full, quick, decoder}, errors.Join(fullErr, quickErr, err)
}

// seal uses buffer's memory.
func (c *compressor) seal(buffer []byte, with codec, key int64, data []byte) []byte {
	if with == codecMinLZ && len(data) > minlz.MaxBlockSize {
		with = codecQuickZstd
	}
	sealed := buffer[:0]
	sealed = append(sealed, byte(with))
	switch with {
	case codecZstd:
		sealed = c.full.EncodeAll(data, sealed)
	case codecQuickZstd:
		sealed = c.quick.EncodeAll(data, sealed)
	case codecMinLZ:
		sealed = slices.Grow(sealed, minlz.MaxEncodedLen(len(data)))
		packed, _ := minlz.Encode(sealed[1:cap(sealed)], data, minlz.LevelFastest) // It fails only for more than MaxBlockSize.
		sealed = append(sealed, packed...)
	default:
		sealed = append(sealed, data...)
	}
	return binary.LittleEndian.AppendUint32(sealed, sealSum(key, sealed))
}

func sealSum(key int64, data []byte) uint32 { return checksum(uint32(key)^uint32(key>>32), data) }

// packedPart is what lies between a sealed row's codec and its checksum.
func packedPart(sealed []byte) []byte {
	if len(sealed) < 1+crc32.Size {
		return nil
	}
	return sealed[1 : len(sealed)-crc32.Size]
}

func hasIntactSeal(key int64, sealed []byte) bool {
	end := len(sealed) - crc32.Size
	return end > 0 && sealSum(key, sealed[:end]) == binary.LittleEndian.Uint32(sealed[end:])
}

// unseal appends a sealed row's data to dst. It fails with ErrDamaged, and then appends nothing.
func (c *compressor) unseal(dst []byte, key int64, sealed []byte) ([]byte, error) {
	data, err := dst, ErrDamaged
	switch {
	case len(sealed) > 0 && codec(sealed[0]) == codecBareZstd:
		data, err = c.decoder.DecodeAll(sealed, dst)
	case !hasIntactSeal(key, sealed):
	case codec(sealed[0]) == codecRaw:
		return append(dst, packedPart(sealed)...), nil
	case codec(sealed[0]) == codecZstd || codec(sealed[0]) == codecQuickZstd:
		data, err = c.decoder.DecodeAll(packedPart(sealed), dst)
	case codec(sealed[0]) == codecMinLZ:
		if size, _ := minlz.DecodedLen(packedPart(sealed)); size <= minlz.MaxBlockSize {
			data = slices.Grow(dst, size)[:len(dst)+size]
			_, err = minlz.Decode(data[len(dst):], packedPart(sealed))
		}
	}
	if err != nil {
		return dst, ErrDamaged
	}
	return data, nil
}

// storedRow is a sealed row and its key.
type storedRow struct {
	key  int64
	data storedBytes
}

func (r *storedRow) columns() []any { return []any{&r.key, &r.data} }

// storedBytes keeps the slice that the driver made, where a []byte would copy it.
type storedBytes []byte

// Scan implements sql.Scanner. A column of another type is damaged, and is found so when it is unsealed.
func (b *storedBytes) Scan(column any) error {
	*b, _ = column.([]byte)
	return nil
}

// unpackedSize is what a raw or MinLZ row holds.
func unpackedSize(sealed []byte) int {
	if len(sealed) > 0 && codec(sealed[0]) == codecMinLZ {
		size, _ := minlz.DecodedLen(packedPart(sealed)) // A damaged row counts as empty.
		return size
	}
	return len(sealed)
}
