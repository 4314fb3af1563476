package api_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"io"
	"net/url"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestTextIsFoundHoweverItsBodyIsWritten(t *testing.T) {
	t.Parallel()
	const plain = `{"name":"ZOË Müller","link":"shop/48213","note":"say \"hi\" & go","password":"hunter2"}`
	pack := func(open func(io.Writer) io.WriteCloser) string {
		var packed bytes.Buffer
		w := open(&packed)
		testkit.Must(io.WriteString(w, plain+string(bytes.Repeat([]byte(" "), 500))))
		same(t, "closing", w.Close(), nil)
		return packed.String()
	}
	s := newServer(t, func(s seeder) {
		s.dead("plain", plain, "no")
		s.dead("escaped", `{"name":"ZO\u00cb M\u00fcller","link":"shop\/48213","note":"say \u0022hi\u0022 \u0026 go","password":"hunter\u0032"}`, "no")
		s.dead("gzip", pack(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), "no")
		s.add(message.Envelope{MessageID: "deflate"}, &message.Content{
			Properties: testkit.Must(wire.Properties{ContentEncoding: "deflate"}.Append(nil)),
			Body:       []byte(pack(func(w io.Writer) io.WriteCloser { return testkit.Must(flate.NewWriter(w, flate.BestCompression)) })),
		})
		s.dead("other", `{"name":"Zoe Miller","link":"48213/shop"}`, "no")
	})
	found := func(text string) (ids []string) {
		for _, m := range s.list("q=" + url.QueryEscape(text)) {
			ids = append(ids, m.MessageID)
		}
		return ids
	}
	for _, text := range []string{" zoë MÜLLER ", "Shop/48213", `say "hi" & go`, "ë"} {
		same(t, text, found(text), []string{"deflate", "gzip", "escaped", "plain"})
	}
	for _, text := range []string{"hunter", "hunter2", "zoë miller"} {
		same(t, text, found(text), nil)
	}
}
