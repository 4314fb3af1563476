package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tracker/tracker/internal/testkit"
)

func TestMessageSurvivesFraming(t *testing.T) {
	properties := testkit.Must(Properties{MessageID: "m"}.Append(nil))
	var out Outbox
	var stream bytes.Buffer
	for _, frameMax := range []int{0, 4096, 131072} {
		for _, size := range []int{0, 1, 4088, 4089, 131_065, 300_000} {
			body := bytes.Repeat([]byte("abcdefg"), size)[:size]
			stream.Reset()
			out.AddContent(9, properties, body, frameMax)
			testkit.OK(t, out.Flush(&stream))
			r := NewReader(iotest.HalfReader(&stream), 1<<20)
			var header ContentHeader
			if err := header.Decode(testkit.Must(r.Next())); err != nil || header.BodySize != uint64(size) || !bytes.Equal(header.Properties, properties) {
				t.Fatalf("header %+v, %v", header, err)
			}
			var got []byte
			for len(got) < size {
				frame := testkit.Must(r.Next())
				if frame.Channel != 9 || frameMax > 0 && len(frame.Payload)+FrameOverhead > frameMax {
					t.Fatalf("a frame of %d bytes on channel %d", len(frame.Payload), frame.Channel)
				}
				got = append(got, frame.Payload...)
			}
			if _, err := r.Next(); !errors.Is(err, io.EOF) || !bytes.Equal(got, body) {
				t.Fatalf("frame_max %d, size %d: the body changed, or %v", frameMax, size, err)
			}
		}
	}
}

func TestReaderRefuses(t *testing.T) {
	for stream, want := range map[string]error{
		"\x01\x00":                          io.ErrUnexpectedEOF,
		"\x03\x00\x01\x3f\x00\x00\x00short": io.ErrUnexpectedEOF,
		"\x03\x00\x01\xff\xff\xff\xff":      ErrFrameTooLarge,
		"\x08\x00\x00\x00\x00\x00\x00\x00":  ErrMalformed,
		"HTTP/1.1 400":                      ErrMalformed,
	} {
		r := NewReader(strings.NewReader(stream), 1<<30)
		if _, err := r.Next(); !errors.Is(err, want) || cap(r.large) > readBuffer {
			t.Errorf("%q: got %v with %d bytes held, want %v", stream, err, cap(r.large), want)
		}
	}
}

func TestAnswerBits(t *testing.T) {
	for answer, bits := range map[Answer]byte{
		{Method: BasicAck, Tag: 7, Multiple: true}:   1,
		{Method: BasicNack, Tag: 7, Multiple: true}:  1,
		{Method: BasicNack, Tag: 7, Requeue: true}:   2,
		{Method: BasicReject, Tag: 7, Requeue: true}: 1,
		{Method: BasicReject, Tag: 7}:                0,
	} {
		frame, _, err := CutFrame(answer.Append(nil, 1))
		var got Answer
		if err != nil || got.Decode(frame) != nil || got != answer || frame.Payload[12] != bits {
			t.Errorf("%+v became %x, then %+v", answer, frame.Payload, got)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	raw := testkit.Must(Properties{MessageID: "m", Headers: Table{{"a", Int(1)}}}.Append(nil))
	marked, frames := make([]byte, 0, 256), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(10, func() {
		properties := testkit.Must(AppendWithHeader(marked, raw, "id", "1"))
		if err := CheckContent(properties, 4096); err != nil {
			t.Fatal(err)
		}
		out := Outbox{Frames: testkit.Must(Publish{RoutingKey: "k"}.Append(frames, 1))}
		out.AddContent(1, properties, raw, 4096)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzFrames(f *testing.F) {
	out := Outbox{Frames: testkit.Must(Publish{Exchange: "e"}.Append(nil, 1))}
	out.AddContent(1, nil, []byte("body"), 4096)
	f.Add(out.Frames)
	f.Add(Answer{Method: BasicNack, Tag: 1}.Append(nil, 1))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var again []byte
		for r := NewReader(bytes.NewReader(stream), 4096); ; {
			frame, err := r.Next()
			if err != nil {
				if !bytes.HasPrefix(stream, again) || errors.Is(err, io.EOF) != (len(again) == len(stream)) {
					t.Fatalf("read %x from %x, then %v", again, stream, err)
				}
				return
			}
			for _, m := range []interface{ Decode(Frame) error }{&Deliver{}, &Return{}, &Answer{}, &Close{}, &Tune{}, &ContentHeader{}} {
				if err := m.Decode(frame); err != nil && !errors.Is(err, ErrMalformed) {
					t.Fatal(err)
				}
			}
			_, _ = FirstText(frame)
			_, _ = WithCapability(frame, "c")
			again = frame.Append(again)
		}
	})
}

func TestBatch(t *testing.T) {
	batch := AppendBatch(AppendBatch(nil, []byte("ab")), nil)
	if string(batch) != "\x00\x00\x00\x02ab\x00\x00\x00\x00" || !slices.EqualFunc(testkit.Must(SplitBatch(batch)), [][]byte{[]byte("ab"), nil}, bytes.Equal) {
		t.Errorf("got %q", batch)
	}
	for words, batch := range map[string][]byte{
		"message 1 is cut short": nil, "message 2 is cut short": batch[:7],
		"cut short": []byte("\xff\xff\xff\xffa"), "more than 100000": make([]byte, 4*MaxBatch+4),
	} {
		_, err := SplitBatch(batch)
		wantError(t, err, words)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(AppendBatch(nil, []byte("a")))
	f.Fuzz(func(t *testing.T, batch []byte) {
		bodies, err := SplitBatch(batch)
		var again []byte
		for _, body := range bodies {
			again = AppendBatch(again, body)
		}
		if err == nil && !bytes.Equal(again, batch) {
			t.Fatalf("%x became %x", batch, again)
		}
	})
}
