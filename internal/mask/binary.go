package mask

import (
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"
)

func isBinary(data string) bool {
	return !utf8.ValidString(data) || strings.ContainsFunc(data, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' && r != '\x1b' })
}

// data is Text for any bytes. Nothing says where a value ends in a binary format, so one that has a secret is hidden whole.
func (s *Secrets) data(data string) string {
	if !isBinary(data) {
		return s.Text(data)
	}
	// Without its zeros, UTF-16 reads as text. A hex dump would spell it out.
	narrow := strings.ReplaceAll(data, "\x00", "")
	if s.inBinary(data) || narrow != data && s.inBinary(narrow) || s.isCompressed(data) {
		return s.hide(strings.ToValidUTF8(narrow, "\n"))
	}
	return data
}

func (s *Secrets) inBase64(decoded string, depth int) bool {
	if isBinary(decoded) {
		return s.inBinary(decoded)
	}
	return s.text(decoded, depth+2) != decoded
}

// inBinary looks for names, shapes and repeats, which may have letters next to them since lengths and tags can be any byte.
func (s *Secrets) inBinary(data string) bool {
	const shortest, unlikely, lastBSONType = 3, 5, 0x13
	for i := range len(data) {
		near := data[i:min(i+maxName, len(data))]
		if from, to := shape(near, 0); from < to && (i == 0 || !isDigit(data[i-1]) || !isDigit(near[0])) {
			return true
		} else if digits := near[:skip(near, 0, "0123456789 -")]; digits != "" && (i == 0 || !isDigit(data[i-1])) && cardLength(digits)+cardLength(digits[:len(digits)-1]) > 0 {
			return true
		} else if end, k := s.wordAt(near, 0); k != ordinary && (end >= unlikely || end >= shortest && isBoundary(data, i) && strings.ContainsAny(near[end:min(end+1, len(near))], `"=`)) {
			return true
		} else if i == 0 || !isLetter(near[0]) {
			continue
		}
		// Random bytes would spell the shortest names, so those need the length that a format writes before a name:
		// Java, Protocol Buffers and pickle; then CBOR, MessagePack, Smile, Avro and Ruby. BSON ends a name with a zero.
		run, c := 0, int(data[i-1])
		for run < len(near) && isWordByte(near[run]) {
			run++
		}
		for _, length := range [...]int{c, c - 0x60, c - 0xa0, c - 0x7f, c / 2, c - 5} {
			if length >= shortest && length <= run && s.isSecret(near[:length]) {
				return true
			}
		}
		if c <= lastBSONType && run >= shortest && strings.HasPrefix(near[run:], "\x00") && s.isSecret(near[:run]) {
			return true
		}
	}
	return len(s.repeats(data)) > 0
}

// isCompressed finds data that was not opened, being damaged, compressed twice or of another format. Its reader could open it.
func (s *Secrets) isCompressed(data string) bool {
	// gzip, zstd, zlib at each level, bzip2, xz, LZ4, Snappy in two framings, and zip.
	for _, start := range [...]string{
		"\x1f\x8b", "\x28\xb5\x2f\xfd", "\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda",
		"BZh", "\xfd7zXZ", "\x04\x22\x4d\x18", "\xff\x06\x00\x00sNaPpY", "\x82SNAPPY", "PK\x03\x04",
	} {
		if strings.HasPrefix(data, start) {
			return true
		}
	}
	// Raw deflate has no mark, but other data seldom inflates far, or to text.
	const far, enoughText = 2048, 32
	var start [far]byte
	n, _ := io.ReadFull(flate.NewReader(strings.NewReader(data)), start[:]) // Only the bytes inflated before an error matter.
	plain := string(start[:n])
	return n == far || n >= enoughText && !isBinary(plain) || s.inBinary(plain)
}
