package api

import (
	"bufio"
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/route"
)

// trustedLength is how much of a request is allocated before its bytes arrive.
const trustedLength = 8 << 20

// Text reads UTF-8, or UTF-16 that starts with a byte order mark, as Windows tools write it.
func Text(r io.Reader) io.Reader {
	// Without a buffer, it would make a system call for every 4 KB.
	return transform.NewReader(bufio.NewReaderSize(r, 64<<10), unicode.BOMOverride(transform.Nop))
}

// readBody decodes a request's JSON. A misspelt field could widen a selection, so it is refused, not ignored.
func readBody[T any](c call) (T, error) {
	var value T
	if _, err := readQuery(c); err != nil {
		return value, err
	}
	body := bytes.NewBuffer(make([]byte, 0, min(c.Request().ContentLength, trustedLength)+bytes.MinRead))
	if _, err := body.ReadFrom(Text(c.Request().Body)); err != nil {
		return value, route.Unreadable("the request", err)
	}
	if err := checkValues(body.Bytes()); err != nil {
		return value, err
	}
	if err := decode(body.Bytes(), &value); err != nil {
		return value, refusal.Invalidf("%s", err)
	}
	return value, nil
}

// decode is strict where encoding/json would silently change the input: on repeated names and on bad UTF-8.
func decode[T any](data []byte, value *T, options ...json.Options) error {
	err := json.Unmarshal(data, value, json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(decodeTime)), json.JoinOptions(options...))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return fmt.Errorf("%s is given twice", fieldName(syntax.JSONPointer))
		case strings.TrimSpace(string(data[:min(len(data), 64)])) == "":
			return errors.New("a JSON object is needed, but there is nothing")
		}
		return fmt.Errorf("not valid JSON at byte %d: %.200w", syntax.ByteOffset, syntax.Err)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		field := fieldName(semantic.JSONPointer)
		switch {
		case errors.Is(err, json.ErrUnknownName):
			return fmt.Errorf("%s is not a known field", field)
		case semantic.Err == nil || errors.Is(err, strconv.ErrSyntax) || errors.Is(err, strconv.ErrRange):
			return fmt.Errorf("%s must be %s", field, jsonType(semantic.GoType))
		}
		return fmt.Errorf("%s: %.300w", field, semantic.Err)
	}
	return err
}

// decodeTime takes a time as other tools write it back, such as with a space for the T.
func decodeTime(decoder *jsontext.Decoder, at *time.Time) error {
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*at, err = timetext.ParseExactTime(token.String())
	}
	return err
}

// fieldName turns /messages/3/body into "messages[3].body".
func fieldName(pointer jsontext.Pointer) string {
	var name strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			name.WriteString("[" + token + "]")
		} else {
			name.WriteString("." + token)
		}
	}
	if name.Len() == 0 {
		return "the JSON"
	}
	return fmt.Sprintf("%.200q", strings.TrimPrefix(name.String(), "."))
}

func jsonType(t reflect.Type) string {
	switch {
	case t == nil:
		return "of another type"
	case t.Kind() == reflect.String || t == reflect.TypeFor[[]byte]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "an array"
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return "an object"
	case t.Kind() == reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// readQuery returns the query string's parameters, and refuses any that is not named.
func readQuery(c call, names ...string) (url.Values, error) {
	// Echo's own parser drops a pair that it cannot read, which would drop a condition from a filter.
	params, err := url.ParseQuery(c.Request().URL.RawQuery)
	if err != nil {
		return nil, route.Unreadable("the query string", err)
	}
	return params, checkNames("parameter", params, names)
}

func checkNames(what string, values url.Values, names []string) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case len(names) == 0:
			return refusal.Invalidf("%.60q is not a known %s; this call takes none", name, what)
		case !slices.Contains(names, name):
			return refusal.Invalidf("%.60q is not a known %s; use %s", name, what, strings.Join(names, ", "))
		case len(values[name]) > 1 && !query.Repeatable(name):
			return refusal.Invalidf("the %s %q is given twice", what, name)
		}
	}
	return nil
}

// readCount reads a parameter that is a whole number from 1 to most.
func readCount(params url.Values, name string, usual, most int) (int, error) {
	text := strings.TrimSpace(params.Get(name))
	if text == "" {
		return usual, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > most {
		return 0, refusal.Invalidf("%s must be a whole number from 1 to %d, not %.30q", name, most, text)
	}
	return count, nil
}

// readSwitch reads a parameter that is true or false.
func readSwitch(params url.Values, name string, usual bool) (bool, error) {
	text := strings.TrimSpace(params.Get(name))
	if text == "" {
		return usual, nil
	}
	set, err := strconv.ParseBool(text)
	if err != nil {
		return false, refusal.Invalidf("%s must be true or false, not %.30q", name, text)
	}
	return set, nil
}
