package format

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonObject is a JSON object whose members can be changed while the others keep their bytes and their order.
type jsonObject []jsonMember

type jsonMember struct {
	name string
	// head is all that stands between the comma and the value.
	head, value []byte
}

// parseObject returns nil for anything but one object.
func parseObject(data []byte) jsonObject {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	var object jsonObject
	for decoder.PeekKind() == '"' {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return nil
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		end := decoder.InputOffset()
		split := end - int64(len(value))
		head := data[start:split]
		if len(object) > 0 {
			_, head, _ = bytes.Cut(head, []byte(","))
		}
		object = append(object, jsonMember{name, head, data[split:end]})
	}
	if _, err := decoder.ReadToken(); err != nil || len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return nil
	}
	return object
}

// firstName is the name of an object's first member as it is written, or nil.
func firstName(data []byte) []byte {
	for _, mark := range []byte(`{"`) {
		if data = bytes.TrimLeft(data, " \t\r\n"); len(data) == 0 || data[0] != mark {
			return nil
		}
		data = data[1:]
	}
	name, _, _ := bytes.Cut(data, []byte(`"`))
	return name
}

func (o jsonObject) index(name string) int {
	return slices.IndexFunc(o, func(m jsonMember) bool { return m.name == name })
}

// get is a member's JSON, or nil.
func (o jsonObject) get(name string) []byte {
	if i := o.index(name); i >= 0 {
		return o[i].value
	}
	return nil
}

// text is a member's text, or "" if it is absent or of another type.
func (o jsonObject) text(name string) (s string) {
	_ = json.Unmarshal(o.get(name), &s)
	return s
}

// set changes a member that exists.
func (o jsonObject) set(name string, value []byte) { o[o.index(name)].value = value }

func (o jsonObject) bytes() []byte {
	data := []byte{'{'}
	for i, member := range o {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, member.head...), member.value...)
	}
	return append(data, '}')
}

// dropMembers leaves the stale members off the object that is body's member of that name, and reports whether there were any.
func (r *Replay) dropMembers(body jsonObject, name string, stale names) bool {
	inner := parseObject(body.get(name))
	kept := slices.DeleteFunc(slices.Clone(inner), func(m jsonMember) bool {
		if stale.match(m.name) {
			r.note("body."+name+"."+m.name, clip(string(m.value), maxShown), "", whyFramework)
		}
		return stale.match(m.name)
	})
	if len(kept) < len(inner) {
		body.set(name, kept.bytes())
	}
	return len(kept) < len(inner)
}
