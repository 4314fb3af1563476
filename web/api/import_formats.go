package api

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/ops"
)

const importFormats = "an import takes a file from `tracker export`, the JSON of the management API's get, " +
	"`rabbitmqadmin -f raw_json get`, the table of rabbitmqadmin 2's `get messages` in its default style, or rabtap's JSON"

// What a format has lost before Tracker sees it.
const (
	lostByManagement = "This format does not keep header types, so a replay sends whole numbers as int32 or int64, times as numbers, " +
		"bytes that are valid UTF-8 as text, and an empty value as \"undefined\". Its decimals are wrong."
	lostByRabtap = "This format does not keep header types or cluster_id, so a replay sends whole numbers as int32 or int64, " +
		"times as text, bytes as base64 text, and decimals as tables."
)

// IsExport reports whether a file starts as an export does. It returns the whole file again.
func IsExport(file io.Reader) (bool, io.Reader) {
	var start bytes.Buffer
	decoder := jsontext.NewDecoder(io.TeeReader(io.LimitReader(file, MaxImport), &start), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	name := ""
	if opening, _ := decoder.ReadToken(); opening.Kind() == '{' { // An error is met again by whoever reads the file.
		for decoder.PeekKind() == '"' {
			token, _ := decoder.ReadToken()
			if name = token.String(); name == "id" || name == "events" || decoder.SkipValue() != nil {
				break
			}
		}
	}
	return name == "id" || name == "events", io.MultiReader(&start, file)
}

// readLetters passes add each message in another tool's file, and says what that format has lost.
func readLetters(file io.Reader, add func(ops.Letter) error) (lost string, err error) {
	text := bufio.NewReader(file)
	start, _ := text.Peek(text.Size()) // An error is met again below.
	switch trimmed := strings.TrimSpace(string(start)); {
	case strings.Contains(trimmed, "│ payload_bytes ") && trimmed[0] != '{' && trimmed[0] != '[':
		return lostByManagement, readTable(text, add)
	case trimmed != "" && trimmed[0] != '{' && trimmed[0] != '[' && strings.Contains(trimmed, "payload_bytes") && !strings.Contains(trimmed, `"payload_bytes":`):
		return "", errors.New("this table leaves out or blurs the messages' properties and bytes, so they cannot be replayed; " + importFormats)
	case trimmed != "" && trimmed[0] != '{' && trimmed[0] != '[':
		return "", errors.New("this is not a known format; " + importFormats)
	}
	// Arrays and single messages may follow one another, as when several runs are appended to a file.
	decoder := jsontext.NewDecoder(text, jsontext.AllowDuplicateNames(true))
	for number := 1; ; {
		if next := decoder.PeekKind(); next == '[' && decoder.StackDepth() == 0 || next == ']' {
			if _, err := decoder.ReadToken(); err != nil {
				return "", notJSON(number, err)
			}
			continue
		}
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return lost, nil
		} else if err != nil {
			return "", notJSON(number, err)
		}
		letter, loses, err := readLetter(value)
		if err == nil {
			err = add(letter)
		}
		if err != nil {
			return "", fmt.Errorf("message %d: %w", number, err)
		}
		lost, number = cmp.Or(lost, loses), number+1
	}
}

func notJSON(number int, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("message %d: not valid JSON in UTF-8 at byte %d: %.200w; %s", number, syntax.ByteOffset, syntax.Err, importFormats)
	}
	return err
}

func readLetter(value jsontext.Value) (_ ops.Letter, lost string, err error) {
	var marks struct {
		Encoding   *string `json:"payload_encoding"`
		RoutingKey *string
	}
	if err := checkValues(value); err != nil {
		return ops.Letter{}, "", err
	}
	_ = json.Unmarshal(value, &marks, jsontext.AllowDuplicateNames(true)) // What has no marks is refused below.
	var letter ops.Letter
	switch {
	case marks.Encoding != nil:
		var m gotMessage
		if err = decodeForeign(value, &m); err == nil {
			letter, err = m.letter()
		}
		return letter, lostByManagement, err
	case marks.RoutingKey != nil:
		var m rabtapMessage
		if err = decodeForeign(value, &m); err == nil {
			letter, err = m.letter()
		}
		return letter, lostByRabtap, err
	}
	return letter, "", errors.New("this is not a known format; " + importFormats)
}

// decodeForeign passes over members that a later release of the other tool may add.
func decodeForeign[T any](value jsontext.Value, into *T) error {
	return decode(value, into, json.RejectUnknownMembers(false))
}
