package wire

import (
	"bytes"
	"errors"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func methodFrame(method Method, arguments string) Frame {
	frame, _, _ := CutFrame(endFrame(append(beginMethod(nil, 1, method), arguments...), 0))
	return frame
}

func TestLoginNamesOneUserOrNone(t *testing.T) {
	table := func(fields ...Field) string { return string(testkit.Must(Table(fields).Append(nil))) }
	for _, c := range []struct{ mechanism, response, user string }{
		{"PLAIN", "\x00ann\x00secret", "ann"},
		{"PLAIN", "ann\x00ann\x00secret", "ann"},
		{"PLAIN", "guest\x00ann\x00secret", ""},
		{"PLAIN", "\x00ann\x00guest\x00guest", ""},
		{"PLAIN", "secret", ""},
		{"AMQPLAIN", table(Field{"LOGIN", String("ann")}, Field{"PASSWORD", String("secret")}), "ann"},
		{"AMQPLAIN", table(Field{"LOGIN", String("ann")}, Field{"LOGIN", String("guest")}), ""},
		{"ANONYMOUS", "\x00ann\x00secret", ""},
	} {
		arguments := appendLong(appendShort(appendLong(nil, table(Field{"product", String("p")})), c.mechanism), c.response)
		var login Login
		if err := login.Decode(methodFrame(ConnectionStartOk, string(arguments))); err != nil ||
			login.User != c.user || login.Named != (c.user != "") || login.Mechanism != c.mechanism || !login.Client.Has("product") {
			t.Errorf("%s %q: got %+v, %v", c.mechanism, c.response, login, err)
		}
	}
}

const saslInitFrame = "\x00\x00\x00\x1d\x02\x01\x00\x00\x00\x53\x41\xc0\x10\x02\xa3\x05PLAIN\xa0\x06\x00ann\x00p"

func TestSASLLogin(t *testing.T) {
	wide := "\x00\x00\x00\x00\x02\x01\x00\x00\x00\x80\x00\x00\x00\x00\x00\x00\x00\x41" +
		"\xd0\x00\x00\x00\x19\x00\x00\x00\x02\xb3\x00\x00\x00\x05PLAIN\xb0\x00\x00\x00\x06\x00ann\x00p"
	for _, frame := range []string{saslInitFrame, wide} {
		if login, err := SASLLogin([]byte(frame)); login.Mechanism != "PLAIN" || login.User != "ann" || err != nil {
			t.Errorf("%q: got %+v, %v", frame, login, err)
		}
		for cut := range len(frame) {
			if login, err := SASLLogin([]byte(frame[:cut])); login.Named || err == nil {
				t.Errorf("%q: got %+v, %v", frame[:cut], login, err)
			}
		}
	}
}

func TestQueueRequestBits(t *testing.T) {
	const none = "\x00\x00\x00\x00"
	for _, c := range []struct {
		frame           Frame
		autoAck, noWait bool
	}{
		{methodFrame(QueueDeclare, "\x00\x00\x01q\x0f"+none), false, false},
		{methodFrame(QueueDeclare, "\x00\x00\x01q\x10"+none), false, true},
		{methodFrame(BasicConsume, "\x00\x00\x01q\x01c\x02"+none), true, false},
		{methodFrame(BasicConsume, "\x00\x00\x01q\x01c\x0d"+none), false, true},
		{methodFrame(BasicGet, "\x00\x00\x01q\x01"), true, false},
	} {
		var m QueueRequest
		if err := m.Decode(c.frame); err != nil || m.Queue != "q" || m.AutoAck != c.autoAck || m.NoWait != c.noWait {
			t.Errorf("%x: got %+v, %v", c.frame.Payload, m, err)
		}
	}
}

func FuzzSession(f *testing.F) {
	f.Add([]byte(saslInitFrame))
	f.Add(testkit.Must(Publish{Exchange: "e", RoutingKey: "k"}.Append(nil, 1))[frameStart:][:13])
	f.Add(testkit.Must(Properties{MessageID: "m", Type: "t", Headers: Table{{"id", Int(1)}, {"b", String("c")}}}.Append(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame := Frame{Type: FrameMethod, Channel: 1, Payload: data}
		_, saslErr := SASLLogin(data)
		for _, err := range []error{saslErr, new(Login).Decode(frame), new(QueueRequest).Decode(frame), new(Deliver).DecodeGetOk(frame)} {
			if err != nil && !errors.Is(err, ErrMalformed) {
				t.Fatal(err)
			}
		}

		var before, after Publish
		if raw := frame.Append(nil); before.Decode(frame) == nil {
			SetMandatory(raw)
			changed, _, err := CutFrame(raw)
			if before.Mandatory = true; err != nil || after.Decode(changed) != nil || after != before || FrameSize(raw) != int64(len(raw)) {
				t.Fatalf("%+v became %+v, %v", before, after, err)
			}
		}

		p, err := ParseProperties(data)
		if err != nil {
			return
		}
		var labels Labels
		if err := labels.Decode(data); err != nil || labels != (Labels{p.MessageID, p.CorrelationID, p.Type, p.UserID, p.Expiration, p.DeliveryMode == 2}) {
			t.Fatalf("%+v has the labels %+v, %v", p, labels, err)
		}
		if kind, _ := RawHeader(data, "id"); (kind != 0) != p.Headers.Has("id") {
			t.Fatalf("%+v has a header of type %q", p, kind)
		}
		p.Headers, p.Zero = p.Headers.Without("id"), p.Zero|FlagHeaders
		if got := testkit.Must(AppendWithoutHeader(nil, testkit.Must(AppendWithHeader(nil, data, "id", "1")), "id")); !bytes.Equal(got, testkit.Must(p.Append(nil))) {
			t.Fatalf("%x became %x", data, got)
		}
	})
}
