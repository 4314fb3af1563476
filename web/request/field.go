package request

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// Field is a part of a message to group or select by: "type", "routing_key",
// "header.NAME", or "body.a.b" for a member of a JSON body.
type Field struct{ name string }

// ParseField reads a field's name.
func ParseField(text string) (Field, error) {
	name := strings.TrimSpace(text)
	part, path, _ := strings.Cut(name, ".")
	if strings.Contains(name, "=") || name != "type" && name != "routing_key" && (path == "" || part != "header" && part != "body") {
		return Field{}, Invalid("%.60q is not a field; use type, routing_key, header.NAME or body.PATH", text)
	}
	return Field{name}, nil
}

func (f Field) String() string { return f.name }

// Value is the field as text, and whether the message has it.
func (f Field) Value(item *ledger.Item, content message.Content) (string, bool) {
	switch part, path, _ := strings.Cut(f.name, "."); part {
	case "type":
		return item.Type, item.Type != ""
	case "routing_key":
		return item.RoutingKey, true
	case "header":
		properties, _ := wire.ParseProperties(content.Properties) // Unreadable headers have no fields.
		return properties.Headers.Get(path).String(), properties.Headers.Has(path)
	default:
		return member(content.Body, path)
	}
}

// Where is the value of the filter's "where" that selects what Value returned.
func (f Field) Where(value string, present bool) string {
	if !present {
		return "!" + f.name
	}
	return f.name + "=" + value
}

// member follows a path of names and array positions. A string is unquoted; anything else keeps its digits and spelling.
func member(body []byte, path string) (string, bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(body, []byte("\uFEFF"))),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for step := range strings.SplitSeq(path, ".") {
		if !enter(decoder, step) {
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
func enter(decoder *jsontext.Decoder, step string) bool {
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
		if name == step {
			return true
		}
		if decoder.SkipValue() != nil {
			return false
		}
	}
	return false
}

// condition is "FIELD=VALUE", or "!FIELD" for a message that lacks the field.
type condition struct {
	field   Field
	value   string
	present bool
}

func parseCondition(text string) (condition, error) {
	name, value, present := strings.Cut(text, "=")
	name, absent := strings.CutPrefix(strings.TrimSpace(name), "!")
	// "a!=b" would otherwise be read as a field named "a!".
	if present == absent || strings.HasSuffix(name, "!") {
		return condition{}, fmt.Errorf("%.60q must be FIELD=VALUE, or !FIELD for messages that lack it", text)
	}
	field, err := ParseField(name)
	return condition{field, value, present}, err
}

func (c condition) holds(item *ledger.Item, content message.Content) bool {
	value, present := c.field.Value(item, content)
	return present == c.present && (!present || value == c.value)
}
