package payload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tracker/tracker/internal/wire"
)

// Encoding names what a body was decoded from: one of the formats below, or a character set.
type Encoding string

// The formats that are turned into JSON.
const (
	MessagePack Encoding = "MessagePack"
	CBOR        Encoding = "CBOR"
	Protobuf    Encoding = "Protocol Buffers"
)

const (
	// maxDecoded bounds the bytes of one body that are turned into JSON, and with maxDepth the time and memory that this takes.
	maxDecoded = 1 << 20
	maxDepth   = 100
)

// declared is what a message's properties say of its body.
type declared struct {
	format          Encoding
	charset, schema string
	// untyped means that the content type says nothing.
	untyped bool
}

func declaredBy(p *wire.Properties) (d declared) {
	media, params := strings.ToLower(p.ContentType), map[string]string(nil)
	if strings.Contains(media, ";") {
		media, params, _ = mime.ParseMediaType(p.ContentType) // One that is malformed declares nothing.
	}
	switch {
	case strings.HasSuffix(media, "json"):
	case strings.Contains(media, "msgpack"), strings.Contains(media, "messagepack"):
		d.format = MessagePack
	case strings.HasSuffix(media, "cbor"):
		d.format = CBOR
	case strings.Contains(media, "proto"):
		d.format = Protobuf
	}
	// Spring and Celery put the character set in the content encoding, Spring after any compression: "gzip:UTF-8".
	d.charset = cmp.Or(params["charset"], p.ContentEncoding[strings.LastIndexAny(p.ContentEncoding, ":, ")+1:])
	d.schema, d.untyped = cmp.Or(params["messagetype"], params["proto"], p.Type), media == "" || media == "application/octet-stream"
	return d
}

// startsAsText reports whether a body starts as JSON or XML does, in a character set that agrees with ASCII.
func startsAsText(body []byte) bool {
	return len(body) > 1 && (body[0] == '{' || body[0] == '[' || body[0] == '<') && body[1] != 0
}

func hasWideMark(body []byte) bool {
	return bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff"))
}

// IsEncoded reports, from raw properties and at little cost, whether Open may give ASCII text that the stored bytes lack.
func IsEncoded(properties, body []byte) bool {
	if compressionOf(wire.ContentEncoding(properties), body) != "" {
		return true
	} else if startsAsText(body) || len(body) == 0 {
		return false
	}
	parsed, _ := wire.ParseProperties(properties) // Open is given no more than this.
	d := declaredBy(&parsed)
	return d.format != "" || d.untyped && d.schema != "" || hasWideMark(body) || strings.HasPrefix(charsetName(d.charset), "utf-16") ||
		parsed.Headers.Has(wire.BatchFormatHeader) && bytes.IndexByte(body, 0xfe) >= 0 // One of its messages may have the mark.
}

func charsetName(label string) string {
	charset, err := htmlindex.Get(label)
	if err != nil {
		return ""
	}
	name, _ := htmlindex.Name(charset) // It came from this index.
	return name
}

// decode turns each part into UTF-8 text or JSON. A part that cannot be decoded stays as it is.
func (s *Schemas) decode(o *Opened, d declared) {
	if d.untyped && s.find(d.schema) != nil {
		d.format = Protobuf
	}
	size := 0
	for i, part := range o.Parts {
		var plain []byte
		var err error
		from := d.format
		switch size += len(part); {
		case from == "" || startsAsText(part) || len(part) == 0:
			plain, from, err = toUTF8(d.charset, part)
		case size > maxDecoded:
			err = fmt.Errorf("it is larger than the limit of %d MiB", maxDecoded>>20)
		case from == Protobuf:
			plain, err = s.protobufToJSON(d.schema, part)
		case from == CBOR:
			plain, err = cborToJSON(part)
		default:
			plain, err = messagePackToJSON(part)
		}
		if len(plain) > MaxOpened && d.format != "" {
			plain, err = nil, fmt.Errorf("as JSON it is larger than the limit of %d MiB", MaxOpened>>20)
		}
		if plain != nil {
			o.Parts[i], o.Encoding = plain, cmp.Or(from, o.Encoding)
		}
		if err != nil && plain != nil {
			o.Problem = cmp.Or(o.Problem, err.Error())
		} else if err != nil {
			o.Problem = cmp.Or(o.Problem, fmt.Sprintf("it cannot be read as %s: %v", from, err))
		}
	}
}

// toUTF8 follows a byte order mark, or else the declared character set.
func toUTF8(label string, body []byte) ([]byte, Encoding, error) {
	name, charset := "utf-16", encoding.Nop
	if !hasWideMark(body) {
		if name = charsetName(label); name == "" || name == "utf-8" || name == "replacement" || len(body) == 0 {
			return bytes.TrimPrefix(body, []byte("\uFEFF")), "", nil
		}
		charset, _ = htmlindex.Get(name) // It has just been found.
	}
	from := Encoding(strings.ToUpper(name))
	plain, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), body)
	// Other text read as UTF-16 is gibberish, which no mask would match and anyone could turn back.
	if err == nil && strings.HasPrefix(name, "utf-16") && !bytes.ContainsFunc(plain, func(r rune) bool { return r < utf8.RuneSelf }) && !hasWideMark(body) {
		err = errors.New("its bytes do not fit that character set")
	}
	if err != nil {
		return nil, from, err
	}
	return plain, from, nil
}
