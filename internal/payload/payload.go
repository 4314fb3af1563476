// Package payload opens a body for reading: it undoes compression, splits a Spring batch, and decodes
// character sets and binary formats, all within limits. Whatever shows, searches or masks a body reads this form.
package payload

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/tracker/tracker/internal/wire"
)

const (
	// MaxOpened bounds what is decompressed, in bytes.
	MaxOpened = 4 << 20
	// maxWindow bounds the memory that a zstd frame may ask for.
	maxWindow = 8 << 20
)

// Opened is a body as its consumer would read it.
type Opened struct {
	// Parts has the body or, for a Batch, each message in it.
	Parts [][]byte
	Batch bool
	// Compression names what was undone, if anything.
	Compression string
	// Encoding names what Parts were decoded from, unless that is UTF-8.
	Encoding Encoding
	// Packed means that the body is said to be compressed, and could not be opened.
	Packed bool
	// Problem says why the body could not be opened in full.
	Problem string
}

// Open never fails: what it cannot open it returns as it is, with a Problem.
func (s *Schemas) Open(properties *wire.Properties, body []byte) Opened {
	o := Unpack(properties, body)
	if !o.Packed {
		s.decode(&o, declaredBy(properties))
	}
	return o
}

// Unpack is Open without the decoding, so each part has the bytes that its publisher made.
func Unpack(properties *wire.Properties, body []byte) Opened {
	var o Opened
	if compression := compressionOf(properties.ContentEncoding, body); compression != "" {
		switch plain, err := decompress(compression, body); {
		case len(plain) > MaxOpened:
			o.Compression, body = compression, plain[:MaxOpened]
			o.Problem = fmt.Sprintf("it opens to more than the limit of %d MiB, so only its start was read", MaxOpened>>20)
		case err != nil:
			o.Problem = fmt.Sprintf("it cannot be opened as %s: %v", compression, err)
		default:
			o.Compression, body = compression, plain
		}
	}
	o.Parts, o.Packed = [][]byte{body}, o.Compression == "" && (o.Problem != "" || declaresCompression(properties))
	if format, _ := properties.Headers.Get(wire.BatchFormatHeader).Text(); format == wire.BatchFormat && o.Problem == "" {
		if parts, err := wire.SplitBatch(body); err != nil {
			o.Problem = fmt.Sprintf("it cannot be split as a batch: %v", err)
		} else {
			o.Parts, o.Batch = parts, true
		}
	}
	return o
}

// declaresCompression reads the content encoding, which as often names a character set, and Celery's header.
func declaresCompression(properties *wire.Properties) bool {
	celery, _ := properties.Headers.Get("compression").Text()
	for word := range strings.FieldsFuncSeq(strings.ToLower(properties.ContentEncoding+" "+celery), func(r rune) bool { return r < 'a' || r > 'z' }) {
		if slices.Contains([]string{"gzip", "deflate", "zlib", "zstd", "zip", "br", "brotli", "snappy", "lz", "lzma", "xz", "bz", "bzip", "compress"}, word) {
			return true
		}
	}
	return false
}

// compressionOf trusts a body's first bytes, because many publishers set no content encoding.
func compressionOf(encoding string, body []byte) string {
	switch start := string(body[:min(len(body), 4)]); {
	case strings.HasPrefix(start, "\x1f\x8b"):
		return "gzip"
	case start == "\x28\xb5\x2f\xfd":
		return "zstd"
	case strings.HasPrefix(start, "\x78\x9c"), strings.HasPrefix(start, "\x78\x01"), strings.HasPrefix(start, "\x78\xda"),
		strings.HasPrefix(strings.ToLower(strings.TrimSpace(encoding)), "deflate"):
		return "deflate"
	}
	return ""
}

func decompress(compression string, body []byte) ([]byte, error) {
	var reader io.ReadCloser
	var err error
	switch compression {
	case "gzip":
		reader, err = gzip.NewReader(bytes.NewReader(body))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			reader = decoder.IOReadCloser()
		}
	default:
		// Java's "deflate" has zlib's header, and .NET's has none.
		if reader, err = zlib.NewReader(bytes.NewReader(body)); err != nil {
			reader, err = flate.NewReader(bytes.NewReader(body)), nil
		}
	}
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(io.LimitReader(reader, MaxOpened+1))
}
