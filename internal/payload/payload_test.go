package payload_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

func TestOpen(t *testing.T) {
	for encoding, writer := range map[string]func(io.Writer) io.WriteCloser{
		"gzip:UTF-8":     func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate, UTF-8": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"Deflate":        func(w io.Writer) io.WriteCloser { raw, _ := flate.NewWriter(w, 1); return raw },
		"":               func(w io.Writer) io.WriteCloser { packer, _ := zstd.NewWriter(w); return packer },
	} {
		pack := func(body []byte) []byte {
			var packed bytes.Buffer
			w := writer(&packed)
			if _, err := w.Write(body); err != nil || w.Close() != nil {
				t.Fatal(err)
			}
			return packed.Bytes()
		}
		properties := &wire.Properties{ContentEncoding: encoding, Headers: wire.Table{{Key: wire.BatchFormatHeader, Value: wire.String(wire.BatchFormat)}}}
		batch := pack(wire.AppendBatch(wire.AppendBatch(nil, []byte("one")), []byte("two")))
		if o := new(payload.Schemas).Open(properties, batch); fmt.Sprintf("%s", o.Parts) != "[one two]" || o.Problem != "" || o.Compression == "" {
			t.Errorf("%q gave %+v", encoding, o)
		}
		if o := new(payload.Schemas).Open(properties, batch[:8]); !strings.Contains(o.Problem, "cannot be opened") || !bytes.Equal(o.Parts[0], batch[:8]) {
			t.Errorf("%q, cut short, gave %+v", encoding, o)
		}
		if o := new(payload.Schemas).Open(properties, pack(make([]byte, payload.MaxOpened+1))); len(o.Parts[0]) != payload.MaxOpened || !strings.Contains(o.Problem, "limit") {
			t.Errorf("%q, too large, gave %d bytes and %q", encoding, len(o.Parts[0]), o.Problem)
		}
	}
}
