package mask_test

import (
	"bytes"
	"compress/flate"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// encodings write a map of one short name and its value, with another entry after it.
func encodings() map[string]func(name, value string) string {
	after := func(base int, text string) string { return string([]byte{byte(base + len(text))}) + text }
	return map[string]func(name, value string) string{
		"MessagePack": func(n, v string) string { return "\x82" + after(0xa0, n) + after(0xa0, v) + "\xa1n\x01" },
		"CBOR":        func(n, v string) string { return "\xa3aaab" + after(0x60, n) + after(0x60, v) + "an\x01" },
		"BSON": func(n, v string) string {
			return fmt.Sprintf("%c\x00\x00\x00\x02%s\x00%c\x00\x00\x00%s\x00\x00", len(n)+len(v)+12, n, len(v)+1, v)
		},
		"Java": func(n, v string) string {
			return "\xac\xed\x00\x05sr\x00\x01U\x00\x00\x00\x00\x00\x00\x00\x01\x02\x00\x01L\x00" + after(0, n) + "t\x00\x12Ljava/lang/String;xpt\x00" + after(0, v) + "x"
		},
		"pickle": func(n, v string) string {
			return "\x80\x04}\x94\x8c" + after(0, n) + "\x94\x8c" + after(0, v) + "\x94s."
		},
		"UTF-16": func(n, v string) string {
			var wide []byte
			for _, unit := range utf16.Encode([]rune(fmt.Sprintf(`{"note":%q,%q:%q}`, strings.Repeat("注文", 50), n, v))) {
				wide = append(wide, byte(unit), byte(unit>>8))
			}
			return string(wide)
		},
	}
}

func TestBinaryFormats(t *testing.T) {
	for format, encode := range encodings() {
		for _, entry := range [][2]string{
			{"pin", "1234"}, {"cvv", "123"}, {"userPwd", "hunter2"}, {"pass", "x"}, {"password", "hunter2"}, {"API key", "abc"}, {"email", "a@b"},
			{"note", "4111111111111111"}, {"note", "4111 1111 1111 1111"}, {"note", "ghp_abcdefghijklmnop"},
		} {
			if got := []byte(shown(rules(t), encode(entry[0], entry[1]))); !bytes.Contains(got, []byte(mask.Hidden)) || bytes.Contains(got, []byte(entry[1])) {
				t.Errorf("%q in %s gave %q", entry, format, got)
			}
		}
		for _, name := range []string{"city", "spin", "shipping", "company"} {
			if body := encode(name, "Oslo"); shown(rules(t), body) != body {
				t.Errorf("%s in %s was masked", name, format)
			}
		}
	}
}

func noise(random *rand.ChaCha8) []byte {
	body := make([]byte, 1000)
	_, _ = random.Read(body) // It never fails.
	return body
}

func TestRandomBytesAreSeldomMasked(t *testing.T) {
	random, masked := rand.NewChaCha8([32]byte{}), 0
	for range 500 {
		if body := noise(random); shown(mask.Rules{}, string(body)) != string(body) {
			masked++
		}
	}
	if masked > 2 {
		t.Errorf("%d of 500 were", masked)
	}
}

func TestWhatIsStillPackedIsHidden(t *testing.T) {
	shown := func(encoding string, body []byte) string {
		opened := new(payload.Schemas).Open(&wire.Properties{ContentEncoding: encoding}, body)
		return string(mask.Rules{}.Of().Part(&opened, opened.Parts[0]))
	}
	for _, text := range []string{`{"pin":"1234"}`, strings.Repeat(`{"sku":"A-1"}`, 50) + `{"pin":"1234"}`} {
		var buffer bytes.Buffer
		w, _ := flate.NewWriter(&buffer, flate.BestCompression)
		if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		packed := buffer.Bytes()
		cut, spoilt := packed[:len(packed)-3], append([]byte{0xff}, packed[1:]...)
		for i, got := range []string{shown("deflate", cut), shown("deflate", spoilt), shown("", packed), shown("", cut), shown("gzip", spoilt), shown("br", spoilt)} {
			if got != mask.Hidden {
				t.Errorf("case %d of %d bytes gave %q", i, len(text), got)
			}
		}
	}
	if got := shown("deflate", []byte("pin=1 and no deflate")); got != "pin=[masked]" {
		t.Errorf("text with a wrong encoding gave %q", got)
	}
}

func BenchmarkBinary(b *testing.B) {
	for name, body := range map[string][]byte{
		"random": noise(rand.NewChaCha8([32]byte{})), "CBOR": []byte(strings.Repeat(encodings()["CBOR"]("description", "a kettle for the office"), 20)),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				shown(mask.Rules{}, string(body))
			}
		})
	}
}
