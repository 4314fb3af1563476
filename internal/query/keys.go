package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// TraceKey is the key that needs no configuration: a W3C or B3 trace id.
	TraceKey = "trace"
	// maxKeySize bounds a key's value, in bytes.
	maxKeySize  = 255
	traceDigits = 32
)

// Keys are the business keys in force. The zero Keys has none, and so has a nil one. It is safe for concurrent use.
type Keys struct {
	fields atomic.Pointer[map[string][]string]
}

// Replace gives each key's name the fields that may hold its value, such as body.order.id.
func (k *Keys) Replace(fields map[string][]string) { k.fields.Store(&fields) }

// KeyValue is a key with one of its values.
type KeyValue struct{ Name, Value string }

// String is what the filter's "key" takes, and the search box.
func (k KeyValue) String() string { return k.Name + ":" + k.Value }

// key finds one key's values. The trace has no fields.
type key struct {
	name   string
	fields []Field
	rule   ledger.KeyRule
}

// allKeys lists the business keys by name, and then the trace.
func (m Masks) allKeys() []key {
	var fields map[string][]string
	if m.keys != nil && m.keys.fields.Load() != nil {
		fields = *m.keys.fields.Load()
	}
	var keys []key
	// Other masks hide other values, so they are part of the rule.
	fingerprint := m.rules.Fingerprint()
	for _, name := range append(slices.Sorted(maps.Keys(fields)), TraceKey) {
		k := key{name: name, rule: ledger.KeyRule{Name: fmt.Sprintf("%q %x", slices.Sorted(slices.Values(fields[name])), fingerprint), Traced: name == TraceKey}}
		k.rule.Name = name + " " + k.rule.Name
		for _, field := range fields[name] {
			k.fields = append(k.fields, Field{name: field, masks: m, anyCase: true})
		}
		keys = append(keys, k)
	}
	return keys
}

// KeyNames lists the business keys, and then the trace.
func (r *Reader) KeyNames() (names []string) {
	for _, k := range r.parts.masks().allKeys() {
		names = append(names, k.name)
	}
	return names
}

// values are in the form that is compared, apart from their case.
func (k *key) values(o *opened) (values []string) {
	if k.name == TraceKey {
		return traceIDs(o.properties.Headers)
	}
	for _, field := range k.fields {
		for _, value := range field.in(o) {
			// Nothing that stands for "none" may join messages.
			if value = strings.TrimSpace(value); value != "" && value != "null" && value != "[]" && value[0] != '{' &&
				len(value) <= maxKeySize && !strings.Contains(value, mask.Hidden) {
				values = append(values, whole(value))
			}
		}
	}
	return values
}

// whole drops the empty fraction that a whole number gets where it has passed through a float, as 1234.0 has.
func whole(value string) string {
	if digits, fraction, _ := strings.Cut(value, "."); digits != "" && strings.Trim(digits, "0123456789") == "" && fraction == "0" {
		return digits
	}
	return value
}

func traceIDs(headers wire.Table) (ids []string) {
	for _, header := range headers {
		if strings.EqualFold(header.Key, "traceparent") || strings.EqualFold(header.Key, "b3") || strings.EqualFold(header.Key, "X-B3-TraceId") {
			if id := traceID(header.Value.String()); id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// traceID reads a trace id by itself, or from a traceparent or b3 header. One of 64 bits gets the zeros that it has in a traceparent.
func traceID(text string) string {
	id, rest, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "-")
	if len(id) == len("00") {
		id, _, _ = strings.Cut(rest, "-")
	}
	if len(id) != traceDigits && len(id) != traceDigits/2 || strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return strings.Repeat("0", traceDigits-len(id)) + id
}

// folded is the same for texts that differ only in case.
func folded(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}

// parseKey reads NAME:VALUE. Masks without a ledger know of no configuration, and take any name.
func (m Masks) parseKey(text string) (k key, value string, err error) {
	name, value, _ := strings.Cut(text, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	keys := m.allKeys()
	i := slices.IndexFunc(keys, func(k key) bool { return strings.EqualFold(k.name, name) })
	switch {
	case name == "" || value == "":
		return k, "", fmt.Errorf("%.60q must be a key and its value, such as order:1234", text)
	case len(value) > maxKeySize:
		return k, "", fmt.Errorf("the value is longer than the limit of %d bytes; look for it as text", maxKeySize)
	case i < 0 && m.ledger == nil:
		return k, value, nil
	case i < 0:
		var names []string
		for _, k := range keys {
			names = append(names, k.name)
		}
		return k, "", fmt.Errorf("%.60q is not a key; there is %s, and the configuration file's keys adds more", name, strings.Join(names, ", "))
	case keys[i].valueOf(value) == "":
		return k, "", fmt.Errorf("%.60q is not a trace id, which has 16 or 32 hexadecimal digits", value)
	}
	return keys[i], keys[i].valueOf(value), nil
}

// valueOf reads a value that was typed. It is empty if the key can have no such value.
func (k *key) valueOf(text string) string {
	if text = strings.TrimSpace(text); len(text) > maxKeySize {
		return ""
	} else if k.name == TraceKey {
		return traceID(text)
	}
	return whole(text)
}

// hasKey holds for a content that shows the value.
func (m Masks) hasKey(k key, value string) condition {
	want := folded(value)
	return func(item *Item, content message.Content) bool {
		return len(m.shownKeys(&k, item, content, func(value string) bool { return value == want })) > 0
	}
}

// shownKeys returns, folded, the wanted ones among the values that a content shows.
func (m Masks) shownKeys(k *key, item *Item, content message.Content, wanted func(folded string) bool) []string {
	o := m.open(content)
	read := func() (values []string) {
		for _, value := range k.values(o) {
			if value = folded(value); wanted(value) {
				values = append(values, value)
			}
		}
		return values
	}
	if len(read()) == 0 {
		return nil
	}
	m.mask(item, o)
	return read()
}

// keyHints are parts of a value that a message with it stores as they are.
func keyHints(k key, value string) []string {
	if k.name == TraceKey {
		value = value[traceDigits/2:]
	}
	return hintsFor([]string{value})
}

// IndexKeys keeps the index of keys up to date until ctx ends.
func (s *Service) IndexKeys(ctx context.Context) error {
	s.parts.Ledger.IndexKeys(ctx, s.parts.masks().keyRules)
	return nil
}

// keyRules leave out a value that is masked for its field's name or its own shape. Masking each whole message would
// cost many times more; a lookup does that for its few hits, and the index holds only a 32-bit hash.
func (m Masks) keyRules() (rules ledger.KeyRules) {
	keys, secrets := m.allKeys(), m.rules.Of()
	for i := range keys {
		keys[i].fields = slices.DeleteFunc(keys[i].fields, func(f Field) bool { return IsMasked(f.name, m.rules) })
		rules.Rules = append(rules.Rules, keys[i].rule)
	}
	rules.Extract = func(content message.Content, found func(int, string)) {
		if len(keys) == 1 {
			content.Body = nil
		}
		o := m.open(content)
		for i := range keys {
			for _, value := range keys[i].values(o) {
				if keys[i].name == TraceKey || secrets.Text(value) == value {
					found(i, folded(value))
				}
			}
		}
	}
	return rules
}

// IsMasked reports whether a field's name alone gets its values masked.
func IsMasked(field string, rules mask.Rules) bool {
	return slices.ContainsFunc(strings.Split(field, ".")[1:], func(name string) bool { return rules.Of().Field(name, "x") != "x" })
}

// Unindexed says that a key's index does not yet reach back to the oldest message.
type Unindexed struct {
	Key string
	// From is when the index starts.
	From message.Instant
	seq  message.Seq
}

// Unindexed is nil unless a filter has a key for which older messages must be read one by one.
func (r *Reader) Unindexed(ctx context.Context, f Filter) (*Unindexed, error) {
	if f.Key.Rule == "" {
		return nil, nil
	}
	start, err := r.parts.Ledger.IndexStart(ctx, f.Key.Rule)
	if start.Seq == 0 {
		return nil, err
	}
	return &Unindexed{f.key.Name, start.At, start.Seq}, err
}
