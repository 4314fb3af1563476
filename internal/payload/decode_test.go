package payload_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

func shopSet(t testing.TB, withImports bool) payload.DescriptorSet {
	var set descriptorpb.FileDescriptorSet
	err := protojson.Unmarshal([]byte(`{"file":[{"name":"shop.proto","package":"shop","syntax":"proto3","dependency":["google/protobuf/any.proto"],
		"messageType":[{"name":"Order","field":[{"name":"order_id","number":1,"type":"TYPE_INT32"},{"name":"name","number":2,"type":"TYPE_STRING"},
		{"name":"next","number":3,"type":"TYPE_MESSAGE","typeName":".shop.Order"},{"name":"extra","number":4,"type":"TYPE_MESSAGE","typeName":".google.protobuf.Any"}]}]}]}`), &set)
	if err != nil {
		t.Fatal(err)
	}
	if withImports {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(anypb.File_google_protobuf_any_proto))
	}
	data, err := proto.Marshal(&set)
	if err != nil {
		t.Fatal(err)
	}
	return payload.DescriptorSet{Name: "shop.binpb", Data: data}
}

func shop(t testing.TB) *payload.Schemas {
	schemas, err := payload.ParseSchemas(shopSet(t, true), shopSet(t, true))
	if err != nil {
		t.Fatal(err)
	}
	return schemas
}

func field(number protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
}

func nested(times int, wrap func(string) string) (body string) {
	for range times {
		body = wrap(body)
	}
	return body
}

type sample struct{ contentType, encoding, typeName, body, want, problem string }

func samples() []sample {
	const order = "\x08\xd2\x09\x12\x04Åse"
	inAny := func(body string) string { return field(4, field(1, "x/shop.Order")+field(2, body)) }
	return []sample{
		{body: "\xff\xfe{\x00\xc5\x00}\x00", want: "{Å}"},
		{body: "\xfe\xff\x00{\x00\xc5\x00}", contentType: "text/plain; charset=utf-8", want: "{Å}"},
		{body: "\uFEFF{}", want: "{}"},
		{body: "{\x00}\x00", contentType: `application/json; Charset="UTF-16"`, want: "{}"},
		{body: "\x00{\x00}", encoding: "UTF-16BE", want: "{}"},
		{body: "{\"a\":\"\xc5se\"}", contentType: "application/json;charset=ISO-8859-1", want: `{"a":"Åse"}`},
		{body: "\x93\x8c\x8b\x9e", encoding: "Shift_JIS", want: "東京"},
		{body: "\xc5se"},
		{body: "{\x00}\x00"},
		{body: "\xff\x00", encoding: "binary"},
		{body: `{"pin":12}`, contentType: "application/json; charset=utf-16", problem: "do not fit"},

		{body: "\x84\xa1z\xcd\x04\xd2\xa1a\x93\xc0\xc3\xca\x3f\xc0\x00\x00\x07\xc4\x02\xff\x00\xa1t\xd6\xff\x00\x00\x00\x01", contentType: "application/x-msgpack",
			want: `{"z":1234,"a":[null,true,1.5],"7":"/wA=","t":"1970-01-01T00:00:01Z"}`},
		{body: "\x92\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xc4\x02hi", contentType: "application/vnd.msgpack", want: `[18446744073709551615,"hi"]`},
		{body: `{"a":1}`, contentType: "application/msgpack"},
		{body: "\x01\x02", contentType: "application/msgpack", problem: "well-formed"},
		{body: "\xdd\xff\xff\xff\xff", contentType: "application/msgpack", problem: "cut short"},
		{body: "\xc6\xff\xff\xff\xff", contentType: "application/msgpack", problem: "cut short"},
		{body: strings.Repeat("\x91", 200), contentType: "application/msgpack", problem: "deeper"},

		{body: "\xa3az\x19\x04\xd2aa\x82\xf9\x7e\x00\xc2\x49\x01\x00\x00\x00\x00\x00\x00\x00\x00\x01\xd8\x20ax", contentType: "application/senml+cbor",
			want: `{"1":"x","a":["NaN",18446744073709551616],"z":1234}`},
		{body: "\xa2aa\x01aa\x02", contentType: "application/cbor", problem: "well-formed"},
		{body: strings.Repeat("\x81", 200), contentType: "application/cbor", problem: "deeper"},

		{body: order, typeName: "shop.Order", want: `{"orderId":1234,"name":"Åse"}`},
		{body: order, contentType: "application/x-protobuf; messageType=shop.Order", want: `{"orderId":1234,"name":"Åse"}`},
		{body: inAny(order), typeName: "type.googleapis.com/shop.Order", want: `{"extra":{"@type":"x/shop.Order","orderId":1234,"name":"Åse"}}`},
		{body: order + "\x78\x01", typeName: "shop.Order", want: `{"orderId":1234,"name":"Åse"}`, problem: "not shown"},
		{body: `{"orderId":1}`, typeName: "shop.Order"},
		{body: order, typeName: "shop.Other"},
		{body: order, typeName: "shop.Other", contentType: "application/protobuf", problem: "no descriptor set"},
		{body: order[:6], typeName: "shop.Order", problem: "does not fit"},
		{body: nested(200, func(body string) string { return field(3, body) }), typeName: "shop.Order", problem: "too deeply"},
		{body: nested(1500, inAny), typeName: "shop.Order", problem: "too deeply"},
	}
}

func TestDecoding(t *testing.T) {
	schemas := shop(t)
	large := sample{body: "\xdb\x00\x10\x00\x00" + strings.Repeat("a", 1<<20), contentType: "application/msgpack", problem: "limit"}
	for _, s := range append(samples(), large) {
		body := []byte(s.body)
		o := schemas.Open(&wire.Properties{ContentType: s.contentType, ContentEncoding: s.encoding, Type: s.typeName}, body)
		if s.want == "" {
			s.want = s.body
		}
		if string(o.Parts[0]) != s.want || !strings.Contains(o.Problem, s.problem) || (o.Problem == "") != (s.problem == "") || string(body) != s.body {
			t.Errorf("%.80q gave %.200q and %q", s.body, o.Parts[0], o.Problem)
		}
	}
	if _, err := payload.ParseSchemas(shopSet(t, false)); err == nil || !strings.Contains(err.Error(), "--include_imports") {
		t.Errorf("a set without its imports gave %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	schemas := shop(f)
	for _, s := range samples() {
		f.Add(s.contentType, s.encoding, s.typeName, []byte(s.body[:min(len(s.body), 500)]))
	}
	f.Fuzz(func(t *testing.T, contentType, encoding, typeName string, body []byte) {
		properties := wire.Properties{ContentType: contentType, ContentEncoding: encoding, Type: typeName}
		raw, err := properties.Append(nil)
		if err != nil {
			return
		}
		o := schemas.Open(&properties, body)
		if toJSON := o.Encoding == payload.MessagePack || o.Encoding == payload.CBOR || o.Encoding == payload.Protobuf; toJSON && !json.Valid(o.Parts[0]) {
			t.Errorf("%s gave %q", o.Encoding, o.Parts[0])
		}
		// A search passes over a body that is not encoded, if its bytes lack a word.
		for word := range bytes.FieldsFuncSeq(o.Parts[0], func(r rune) bool { return r < '0' || r > 'z' }) {
			if !bytes.Contains(body, word) && !payload.IsEncoded(raw, body) {
				t.Errorf("a search for %q would miss %q", word, o.Parts[0])
			}
		}
	})
}

func BenchmarkIsEncodedOnJSON(b *testing.B) {
	raw, _ := wire.Properties{ContentType: "application/json; charset=utf-8", Type: "shop.Order"}.Append(nil)
	for b.Loop() {
		payload.IsEncoded(raw, []byte(`{"order":7}`))
	}
}
