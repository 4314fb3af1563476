package wire

import "testing"

func FuzzDeclaration(f *testing.F) {
	f.Add([]byte("\x00\x32\x00\x14\x00\x00\x01q\x01x\x03a.#\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x28\x00\x0a\x00\x00\x01x\x05topic\x02\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		frame := Frame{Type: FrameMethod, Payload: payload}
		var d Declaration
		if d.Decode(frame) == nil && len(d.Name)+len(d.Type)+len(d.Source)+len(d.Key) > len(payload) {
			t.Errorf("%+v has more text than its frame", d)
		}
		if qos := (Qos{}); qos.Decode(frame) == nil && len(payload) < 11 {
			t.Errorf("%+v came from a frame that is cut short", qos)
		}
	})
}
