package query

import (
	"bytes"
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

// values has several entries only for a batch or a repeated header.
func (f Field) values(item *Item, content message.Content, masked bool) (values []string) {
	part, path, _ := strings.Cut(f.name, ".")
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
	if part == "header" {
		for _, header := range o.properties.Headers {
			if f.names(header.Key, path) {
				values = append(values, header.Value.String())
			}
		}
		return values
	}
	for _, body := range o.body.Parts {
		if value, present := f.member(body, path); present {
			values = append(values, value)
		}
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

// member follows a path of names and array positions. A string is unquoted; anything else keeps its digits and spelling.
func (f Field) member(body []byte, path string) (string, bool) {
	decoder := bodyDecoder(body)
	for step := range strings.SplitSeq(path, ".") {
		if !f.enter(decoder, step) {
			return "", false
		}
	}
	if decoder.PeekKind() == '"' {
		token, err := decoder.ReadToken()
		return token.String(), err == nil
	}
	value, err := decoder.ReadValue()
	return string(value), err == nil
}

// enter leaves the decoder before the named member of the object or array that comes next.
func (f Field) enter(decoder *jsontext.Decoder, step string) bool {
	opening, err := decoder.ReadToken()
	kind := opening.Kind()
	if err != nil || kind != '{' && kind != '[' {
		return false
	}
	for position := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; position++ {
		name := strconv.Itoa(position)
		if kind == '{' {
			token, err := decoder.ReadToken()
			if err != nil {
				return false
			}
			name = token.String()
		}
		if f.names(name, step) {
			return true
		}
		if decoder.SkipValue() != nil {
			return false
		}
	}
	return false
}
