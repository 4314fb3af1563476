// Package mask hides passwords, tokens, card numbers and the like in what people read. It finds them by their
// names and shapes, and then wherever their message repeats them. In doubt it hides more. It does no I/O.
package mask

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// Hidden stands for a masked value, whatever its length.
const Hidden = "[masked]"

// textRules numbers what Text does. Raise it whenever that changes, so that ledgers mask their stored errors again.
const textRules = 7

// Rules say what is masked. The zero Rules has the built-in names.
type Rules struct {
	// Schemas open Protocol Buffers, whose fields have no names without them.
	Schemas *payload.Schemas
	extra   []string
}

// New adds names to the built-in ones. Case and punctuation are ignored, so "dateOfBirth" covers "date_of_birth".
func New(names []string) (Rules, error) {
	r := Rules{Schemas: new(payload.Schemas)}
	for name := range strings.SplitSeq(strings.Join(names, ","), ",") {
		if letters := spell(name); letters != "" && len(name) <= maxName && !strings.ContainsAny(name, "*.") {
			r.extra = append(r.extra, letters)
		} else if strings.TrimSpace(name) != "" {
			return Rules{}, fmt.Errorf("%.60q cannot be masked: give one field's own name, such as date_of_birth, with no path or wildcard", name)
		}
	}
	return r, nil
}

// Fingerprint differs between rules that may mask a text differently. It is never zero.
func (r Rules) Fingerprint() uint32 {
	return max(crc32.ChecksumIEEE(fmt.Append(nil, textRules, slices.Sorted(slices.Values(r.extra)), r.Schemas.Checksum())), 1)
}

// Text masks a text that belongs to no message. For a message's error, use Of.
func (r Rules) Text(text string) string {
	if s := r.Of(text); s.found {
		return s.Text(text)
	}
	return text
}

// Secrets masks the parts of one message. It is not safe for concurrent use.
type Secrets struct {
	Rules
	// values have been hidden somewhere in the message. They are in lower case and, once learning ends, sorted.
	values          []string
	learning, found bool
}

// Of finds the secrets in a message's error texts. Learn adds those of its contents, and each is then hidden in all of them.
func (r Rules) Of(errorTexts ...string) *Secrets {
	s := &Secrets{Rules: r}
	s.learn(func() {
		for _, text := range errorTexts {
			s.Text(text)
		}
	})
	return s
}

// LearnContent opens a content, and adds its secrets.
func (s *Secrets) LearnContent(content message.Content) {
	properties, _ := wire.ParseProperties(content.Properties) // What is unreadable is kept, and masked too.
	s.Learn(&properties, new(s.Schemas.Open(&properties, content.Body)))
}

// Learn adds the secrets of a content that is already open.
func (s *Secrets) Learn(properties *wire.Properties, body *payload.Opened) {
	s.learn(func() {
		s.Properties(*properties)
		for _, part := range body.Parts {
			s.Part(body, part)
		}
	})
}

func (s *Secrets) learn(read func()) {
	s.learning = true
	read()
	slices.Sort(s.values)
	s.learning, s.values = false, slices.Compact(s.values)
}

// Found is false if nothing that was learnt from has anything to mask.
func (s *Secrets) Found() bool { return s.found }

// Text masks JSON, XML, YAML, a form or prose. JSON stays valid.
func (s *Secrets) Text(text string) string { return s.text(text, 0) }

// Part masks a part of an opened body. What is still packed is hidden, because its reader could open it.
func (s *Secrets) Part(opened *payload.Opened, part []byte) []byte {
	if opened.Packed && isBinary(string(part)) {
		return []byte(s.hide(""))
	}
	return []byte(s.data(string(part)))
}

// Field masks the value of a named header or property.
func (s *Secrets) Field(name, value string) string {
	if value != "" && s.isSecret(name) {
		return s.hide(value)
	}
	return s.data(value)
}

// Properties masks the headers, and the properties that do not name or route a message.
func (s *Secrets) Properties(p wire.Properties) wire.Properties {
	p.Headers = slices.Clone(p.Headers)
	for i, header := range p.Headers {
		p.Headers[i] = wire.Field{Key: s.Text(header.Key), Value: s.header(header.Key, header.Value, false)}
	}
	if p.UnreadableHeaders != nil {
		p.UnreadableHeaders = []byte(s.data(string(p.UnreadableHeaders)))
	}
	p.ReplyTo, p.UserID, p.AppID, p.ClusterID = s.Text(p.ReplyTo), s.Text(p.UserID), s.Text(p.AppID), s.Text(p.ClusterID)
	return p
}

// header masks a header's value, or a value within it. One that changes becomes a string.
func (s *Secrets) header(name string, value wire.Value, secret bool) wire.Value {
	if _, isBool := value.Bool(); isBool || value.Type() == wire.TypeVoid {
		return value
	}
	secret = secret || s.isSecret(name)
	fields, isTable := value.Table()
	values, isArray := value.Array()
	if !isTable && !isArray {
		text, isText := value.Text()
		if !isText {
			text = value.String()
		}
		if secret && text != "" {
			return wire.String(s.hide(text))
		} else if masked := s.data(text); masked != text {
			return wire.String(masked)
		}
		return value
	}
	for _, element := range values {
		fields = append(fields, wire.Field{Value: element})
	}
	labels := func(f wire.Field) bool { text, _ := f.Value.Text(); return s.labels(f.Key, text) }
	labelled := slices.ContainsFunc(fields, labels)
	named := slices.ContainsFunc(fields, func(f wire.Field) bool { text, _ := f.Value.Text(); return !isValue(f.Key) && s.namesValue(text) })
	for i, f := range fields {
		fields[i] = wire.Field{Key: s.Text(f.Key), Value: s.header(f.Key, f.Value, secret || labelled && !labels(f) && !describesPair(f.Key) || named && isValue(f.Key))}
		if isArray {
			values[i] = fields[i].Value
		}
	}
	masked, err := wire.ArrayValue(values...)
	if isTable {
		masked, err = wire.TableValue(fields)
	}
	if err != nil || secret {
		return wire.String(s.hide(""))
	}
	return masked
}
