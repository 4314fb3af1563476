package mask

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"
)

func isBinary(data []byte) bool {
	return !utf8.Valid(data) || slices.ContainsFunc(data, func(c byte) bool { return c < ' ' && c != '\t' && c != '\n' && c != '\r' })
}

// namedIn reports whether binary data holds a secret's name.
func (r Rules) namedIn(data string) bool {
	const shortest = 2
	for start := 0; start < len(data); start++ {
		end := start
		for end < len(data) && (isWordByte(data[end]) || data[end] == '.' || data[end] == ' ') {
			end++
		}
		if end-start >= shortest && r.namedInRun(data, start, end) {
			return true
		}
		start = end
	}
	return false
}

// namedInRun looks in a run of letters. Random bytes would spell the shortest names, and the bytes
// around a name may be letters too, so it goes by the length that a format writes before a name.
func (r Rules) namedInRun(data string, start, end int) bool {
	const unlikely, lastBSONType = 5, 0x13
	if start > 0 && data[start-1] <= lastBSONType && strings.HasPrefix(data[end:], "\x00") && r.kindOf(data[start:end]) != ordinary {
		return true
	}
	for word := range strings.FieldsFuncSeq(data[start:end], func(r rune) bool { return r == ' ' || r == '.' }) {
		if len(word) >= unlikely && (r.kindOf(word) != ordinary || r.kindOf(word[:len(word)-1]) != ordinary) {
			return true
		}
	}
	for i := max(start, 1); i < end; i++ {
		// As Java, Protocol Buffers and pickle write it; then CBOR, MessagePack, Smile, Avro and Ruby.
		c := int(data[i-1])
		lengths := []int{c, c - 0x60, c - 0xa0, c - 0x7f, c / 2, c - 5}
		if i > start {
			lengths = lengths[:2]
		}
		for _, length := range lengths {
			if length > 0 && length <= min(end-i, maxName) && r.kindOf(data[i:i+length]) != ordinary {
				return true
			}
		}
	}
	return false
}

// hasShape finds a secret that has letters next to it, as lengths and tags in binary data may be.
func hasShape(data string) bool {
	for i := range len(data) {
		switch c := data[i]; {
		case isDigit(c) && (i == 0 || !isDigit(data[i-1])):
			const longest = 32
			near := data[i:min(i+longest, len(data))]
			number := near[:len(near)-len(strings.TrimLeft(near, "0123456789 -"))]
			if cardLength(number) > 0 || cardLength(number[:len(number)-1]) > 0 {
				return true
			}
		case isAlphanumeric(c) && !isDigit(c):
			if from, to := shape(data[i:min(i+maxName, len(data))], 0); to > from {
				return true
			}
		}
	}
	return false
}

// inWideText reports whether UTF-16 or UTF-32 text has anything to mask. A hex dump would spell it out.
func (r Rules) inWideText(data string) bool {
	if !strings.Contains(data, "\x00") {
		return false
	}
	narrow := strings.ToValidUTF8(strings.ReplaceAll(data, "\x00", ""), "")
	return r.namedIn(narrow) || r.Text(r.rows(narrow)) != narrow
}

// isCompressed finds data that was not opened, being damaged, compressed twice or of another format. Its reader could open it.
func (r Rules) isCompressed(data []byte) bool {
	// gzip, zstd, zlib at each level, bzip2, xz, LZ4, Snappy in two framings, and zip.
	for _, start := range [...]string{
		"\x1f\x8b", "\x28\xb5\x2f\xfd", "\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda",
		"BZh", "\xfd7zXZ", "\x04\x22\x4d\x18", "\xff\x06\x00\x00sNaPpY", "\x82SNAPPY", "PK\x03\x04",
	} {
		if bytes.HasPrefix(data, []byte(start)) {
			return true
		}
	}
	// Raw deflate has no mark, but other data seldom inflates far, or to text.
	const far, enoughText = 2048, 32
	var start [far]byte
	n, _ := io.ReadFull(flate.NewReader(bytes.NewReader(data)), start[:]) // Only the bytes inflated before an error matter.
	plain := string(start[:n])
	return n == far || n >= enoughText && !isBinary(start[:n]) || r.namedIn(plain) || r.inWideText(plain) || r.Text(plain) != plain
}
