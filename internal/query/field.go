package query

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// Field is a part of a message to group or select by: "type", "routing_key",
// "header.NAME", or "body.a.b" for a member of a JSON body.
type Field struct {
	name  string
	masks Masks
	// anyCase ignores the case of names.
	anyCase bool
}

// ParseField reads a field's name. Its values are masked.
func ParseField(text string, masks Masks) (Field, error) {
	name := strings.TrimSpace(text)
	part, path, _ := strings.Cut(name, ".")
	if strings.ContainsAny(name, "=~") || name != "type" && name != "routing_key" && (path == "" || part != "header" && part != "body") {
		return Field{}, refusal.Invalidf("%.60q is not a field; use type, routing_key, header.NAME or body.PATH", text)
	}
	return Field{name: name, masks: masks}, nil
}

func (f Field) String() string { return f.name }

// InContent reports whether Value needs a message's content.
func (f Field) InContent() bool { return strings.Contains(f.name, ".") }

// Value is the field as masked text, and whether the message has it.
func (f Field) Value(item *Item, content message.Content) (string, bool) {
	if values := f.values(item, content, true); len(values) > 0 {
		return values[0], true
	}
	return "", false
}

// values has several entries for an array, a batch or a repeated header.
func (f Field) values(item *Item, content message.Content, masked bool) (values []string) {
	part, _, _ := strings.Cut(f.name, ".")
	switch {
	case part == "routing_key":
		return []string{item.RoutingKey}
	case part == "type" && item.Type == "":
		return nil
	case part == "type":
		return []string{item.Type}
	}
	if part == "header" && !masked {
		content.Body = nil // Only its secrets would matter.
	}
	o := f.masks.open(content)
	if masked {
		f.masks.mask(item, o)
	}
	return f.in(o)
}

// in reads a header or a member of the body.
func (f Field) in(o *opened) (values []string) {
	part, path, _ := strings.Cut(f.name, ".")
	if part == "header" {
		for _, header := range o.properties.Headers {
			if f.names(header.Key, path) {
				values = append(values, header.Value.String())
			}
		}
		return values
	}
	for _, body := range o.body.Parts {
		f.members(&values, bodyDecoder(body), path, false)
	}
	return values
}

func (f Field) names(have, want string) bool {
	return have == want || f.anyCase && strings.EqualFold(have, want)
}

// Where is the value of the filter's "where" that selects what Value returned.
func (f Field) Where(value string, present bool) string {
	if !present {
		return "!" + f.name
	}
	return f.name + "=" + value
}

// bodyDecoder reads JSON as leniently as a consumer would.
func bodyDecoder(body []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(body),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// members appends the values at a path in the JSON value that comes next, and reports whether to read on.
// A name may have dots in it, and an array stands for each of its elements unless the path gives a position.
// A string is unquoted; anything else keeps its digits and spelling.
func (f Field) members(values *[]string, decoder *jsontext.Decoder, path string, inArray bool) bool {
	switch kind := decoder.PeekKind(); {
	case kind == '[':
		return f.elements(values, decoder, path, inArray)
	case path == "" && kind == '"':
		token, err := decoder.ReadToken()
		if err == nil {
			*values = append(*values, token.String())
		}
		return err == nil && inArray
	case path == "":
		value, err := decoder.ReadValue()
		if err == nil {
			*values = append(*values, string(value))
		}
		return err == nil && inArray
	case kind != '{':
		return decoder.SkipValue() == nil
	}
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() == '"' {
		var token jsontext.Token
		if token, err = decoder.ReadToken(); err != nil {
			break
		} else if rest, leads := f.after(path, token.String()); !leads {
			err = decoder.SkipValue()
		} else if !f.members(values, decoder, rest, inArray) {
			return false
		}
	}
	token, err := decoder.ReadToken()
	return err == nil && token.Kind() == '}'
}

func (f Field) elements(values *[]string, decoder *jsontext.Decoder, path string, inArray bool) bool {
	step, rest, _ := strings.Cut(path, ".")
	position, err := strconv.Atoi(step)
	every := err != nil
	if _, err = decoder.ReadToken(); path == "" && decoder.PeekKind() == ']' {
		*values = append(*values, "[]")
	}
	for i, goOn := 0, err == nil; decoder.PeekKind() != ']'; i++ {
		switch {
		case every:
			goOn = goOn && f.members(values, decoder, path, true)
		case i == position:
			goOn = f.members(values, decoder, rest, inArray)
		default:
			goOn = decoder.SkipValue() == nil
		}
		if !goOn {
			return false
		}
	}
	_, err = decoder.ReadToken()
	return err == nil
}

// after is what follows a member's name in a path that starts with it.
func (f Field) after(path, name string) (rest string, leads bool) {
	if len(name) > len(path) || !f.names(name, path[:len(name)]) || name == "" {
		return "", false
	}
	return strings.CutPrefix(cmp.Or(path[len(name):], "."), ".")
}
