package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// UnmarshalJSON reads what MarshalJSON writes, and any plain JSON. A plain whole
// number becomes an int32 if it fits and else an int64; any other, a float64.
func (v *Value) UnmarshalJSON(data []byte) error {
	n, err := parseJSON(data)
	if err == nil {
		*v, err = n.value()
	}
	return err
}

// UnmarshalJSON reads what MarshalJSON writes, and any plain JSON object.
func (t *Table) UnmarshalJSON(data []byte) error {
	n, err := parseJSON(data)
	if err == nil {
		*t, err = n.table()
	}
	return err
}

// UnmarshalJSON reads what MarshalJSON writes. A null property is absent, and a
// timestamp may also be plain seconds or RFC 3339 text.
func (p *Properties) UnmarshalJSON(data []byte) error {
	n, err := parseJSON(data)
	if err != nil {
		return err
	}
	if n.kind != TypeTable && n.kind != TypeVoid {
		return errors.New("properties must be a JSON object")
	}
	var parsed Properties
	var present Flags
	for _, member := range n.children {
		flag, err := parsed.setJSON(member)
		if err != nil {
			return fmt.Errorf("property %.80q: %w", member.key, err)
		}
		present |= flag
	}
	parsed.markZero(present)
	*p = parsed
	return nil
}

func (p *Properties) setJSON(n node) (flag Flags, err error) {
	slots := p.slots()
	i := slices.IndexFunc(slots[:], func(s slot) bool { return s.name == n.key })
	switch {
	case i < 0 && n.key != unreadableHeaders:
		return 0, errors.New("AMQP has no such property")
	case n.kind == TypeVoid:
		return 0, nil
	case i == headersIndex:
		p.Headers, err = n.table()
		return FlagHeaders, err
	}
	v, err := n.value()
	if err != nil {
		return 0, err
	}
	if i < 0 {
		p.UnreadableHeaders = []byte(v.data)
		return FlagHeaders, nil
	}
	return flagAt(i), slots[i].set(v)
}

// node is parsed JSON that keeps the order of members and the digits of numbers.
type node struct {
	key      string // its name in the object that holds it
	kind     Type   // what it means as plain JSON
	text     string
	children []node
}

func parseJSON(data []byte) (node, error) {
	if !utf8.Valid(data) {
		return node{}, errors.New(`the JSON is not valid UTF-8; write such text as {"type":"string","base64":"…"}`)
	}
	// A table may repeat a name.
	return readNode(jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), 0)
}

func readNode(decoder *jsontext.Decoder, depth int) (node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return node{}, err
	}
	switch token.Kind() {
	case '"':
		return node{kind: TypeString, text: token.String()}, nil
	case 't', 'f':
		return node{kind: TypeBool, text: token.String()}, nil
	case '0':
		digits := token.String()
		if strings.ContainsAny(digits, ".eE") {
			return node{kind: TypeFloat64, text: digits}, nil
		}
		return node{kind: TypeInt64, text: digits}, nil
	case '{':
		return readChildren(decoder, node{kind: TypeTable}, depth+1)
	case '[':
		return readChildren(decoder, node{kind: TypeArray}, depth+1)
	default:
		return node{kind: TypeVoid}, nil
	}
}

func readChildren(decoder *jsontext.Decoder, parent node, depth int) (node, error) {
	if depth > 3*(MaxDepth+1) { // a table takes up to three levels: wrapper, pairs and pair
		return node{}, errTooDeep
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		var key node
		var err error
		if parent.kind == TypeTable {
			if key, err = readNode(decoder, depth); err != nil {
				return node{}, err
			}
		}
		child, err := readNode(decoder, depth)
		if err != nil {
			return node{}, err
		}
		child.key = key.text
		parent.children = append(parent.children, child)
	}
	_, err := decoder.ReadToken()
	return parent, err
}

func (n node) table() (Table, error) {
	if n.kind != TypeTable && n.kind != TypeArray && n.kind != TypeVoid {
		return nil, errors.New("headers must be a JSON object")
	}
	var t Table
	for _, member := range n.children {
		var err error
		if n.kind == TypeArray {
			if member, err = member.pair(); err != nil {
				return nil, err
			}
		}
		if err = checkKey(member.key); err != nil {
			return nil, err
		}
		value, err := member.value()
		if err != nil {
			return nil, inHeader(member.key, err)
		}
		t = append(t, Field{member.key, value})
	}
	return t, nil
}

// pair turns [key, value] into an object's member.
func (n node) pair() (node, error) {
	if n.kind == TypeArray && len(n.children) == 2 {
		if key, err := n.children[0].value(); err == nil && key.kind == TypeString {
			member := n.children[1]
			member.key = key.data
			return member, nil
		}
	}
	return node{}, errors.New("headers must be a JSON object, or an array of [key, value] pairs")
}

func (n node) value() (Value, error) {
	if kind, content, ok := n.typed(); ok && content.key == "base64" {
		return content.wireBytes(kind)
	} else if ok {
		return content.as(kind)
	}
	v, err := n.as(n.kind)
	if whole, ok := v.Int(); ok {
		v = Int(whole)
	}
	return v, err
}

// typed recognises an object of exactly two members: a known "type", and "value" or "base64".
func (n node) typed() (kind Type, content node, ok bool) {
	if n.kind != TypeTable || len(n.children) != 2 {
		return 0, node{}, false
	}
	name, content := n.children[0], n.children[1]
	if content.key == "type" {
		name, content = content, name
	}
	kind, ok = typeNamed(name.text)
	return kind, content, ok && name.key == "type" && (content.key == "value" || content.key == "base64")
}

func (n node) as(kind Type) (Value, error) {
	switch {
	case kind == TypeVoid && n.kind == TypeVoid:
		return Value{}, nil
	case kind == TypeTable:
		t, err := n.table()
		if err != nil {
			return Value{}, err
		}
		return TableValue(t)
	case kind == TypeArray && n.kind == TypeArray:
		values := make([]Value, len(n.children))
		for i, child := range n.children {
			var err error
			if values[i], err = child.value(); err != nil {
				return Value{}, err
			}
		}
		return ArrayValue(values...)
	case n.kind == TypeTable, n.kind == TypeArray, n.kind == TypeVoid:
		return Value{}, fmt.Errorf("the type is %s, but the value is %s", kind, n.kind)
	default:
		return parseScalar(kind, n.text)
	}
}

func (n node) wireBytes(kind Type) (Value, error) {
	data, err := base64.StdEncoding.DecodeString(n.text)
	if err != nil || n.kind != TypeString {
		return Value{}, errors.New(`"base64" must hold a string in standard base64`)
	}
	if width := kind.width(); width != lengthPrefixed && width != len(data) {
		return Value{}, fmt.Errorf("%s takes %d bytes, not %d", kind, width, len(data))
	}
	return nested(kind, data)
}
