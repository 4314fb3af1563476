package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/tracker/tracker/internal/timetext"
)

const (
	// maxValues stops aliases from multiplying a small file.
	maxValues   = 200_000
	maxMistakes = 10
)

// Path is a file or folder. In the configuration file, a relative one starts from that file's folder.
type Path string

// decoder fills typed values from YAML nodes. The library's own decoding quotes values in its errors, drops
// an unquoted !name as a tag, and gives no line for a value that its type refuses.
type decoder struct {
	path     string
	source   []string
	values   int
	mistakes []error
}

// field is where a key's value goes.
type field struct {
	reflect.Value
	required bool
}

func fieldsOf(target reflect.Value) map[string]field {
	fields := map[string]field{}
	for _, f := range reflect.VisibleFields(target.Type()) {
		if name, required := strings.CutSuffix(f.Tag.Get("key"), ",required"); name != "" {
			fields[name] = field{target.FieldByIndex(f.Index), required}
		}
	}
	return fields
}

func (d *decoder) fail(node *yaml.Node, key, format string, args ...any) {
	if key != "" {
		key += ": "
	}
	if len(d.mistakes) < maxMistakes {
		d.mistakes = append(d.mistakes, fmt.Errorf("%s:%d: %s%s", d.path, node.Line, key, fmt.Sprintf(format, args...)))
	}
}

// decode fills target, and then has it check itself. key is the path to it, such as queues.retry.
func (d *decoder) decode(node *yaml.Node, key string, target reflect.Value) {
	if node.Alias != nil {
		node = node.Alias
	}
	before := len(d.mistakes)
	_, isText := target.Addr().Interface().(encoding.TextUnmarshaler)
	kind := target.Kind()
	switch d.values++; {
	case d.values > maxValues:
		d.fail(node, "", "the file has more than %d values", maxValues)
	case d.isTagged(node):
		d.fail(node, key, "a value that starts with ! needs quotes, as in '!scratch.*'")
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decode(node, key, target.Elem())
	case isBlank(node) && !isText && (kind == reflect.Slice || kind == reflect.Map):
	case node.ShortTag() == "!!null":
		d.fail(node, key, "the value is missing; one that starts with # or & needs quotes")
	case target.Type() == reflect.TypeFor[DescriptorSet]():
		d.decode(node, key, target.FieldByName("Path"))
	case kind == reflect.Slice && !isText:
		d.list(node, key, target)
	case kind == reflect.Struct && !isText:
		d.fields(node, key, fieldsOf(target))
	case kind == reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		d.entries(node, key, func(name, value *yaml.Node) {
			k, v := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
			d.decode(name, key, k)
			d.decode(value, key, v)
			target.SetMapIndex(k, v)
		})
	case node.Kind != yaml.ScalarNode:
		d.fail(node, key, "expected one value, not a list or keys; text with [ { or a colon and a space needs quotes")
	default:
		if err := d.scalar(node, target); err != nil {
			d.fail(node, key, "%v", err)
		}
	}
	if checked, ok := target.Addr().Interface().(interface{ check() error }); ok && len(d.mistakes) == before && before < maxMistakes {
		if err := checked.check(); err != nil {
			d.fail(node, key, "%v", err)
		}
	}
}

// isBlank reports a value that was left out, as when every item of a list is commented out.
func isBlank(node *yaml.Node) bool { return node.ShortTag() == "!!null" && node.Anchor == "" }

// isTagged also looks at the text, because the library drops a lone ! and leaves no trace.
func (d *decoder) isTagged(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return true
	}
	if node.Kind != yaml.ScalarNode || node.Line > len(d.source) || !strings.Contains(d.source[node.Line-1], "! ") {
		return false
	}
	line := []rune(d.source[node.Line-1])
	return node.Column <= len(line) && line[node.Column-1] == '!'
}

// list takes a lone value as a list of one, unless it may have been meant as several.
func (d *decoder) list(node *yaml.Node, key string, target reflect.Value) {
	items := node.Content
	if node.Kind == yaml.MappingNode {
		d.fail(node, key, "expected a list, with a - before each item")
		return
	}
	if node.Kind == yaml.ScalarNode {
		if items = []*yaml.Node{node}; strings.ContainsAny(strings.TrimSpace(node.Value), ",; \t\n") {
			d.fail(node, key, "expected a list; write ['a', 'b'] for several items, or ['a b'] for one that holds a space or comma")
			return
		}
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i := 0; i < len(items) && len(d.mistakes) < maxMistakes; i++ {
		d.decode(items[i], key, target.Index(i))
	}
}

// entries visits a mapping, and returns the line of each key.
func (d *decoder) entries(node *yaml.Node, key string, visit func(name, value *yaml.Node)) map[string]int {
	if node.Kind != yaml.MappingNode {
		d.fail(node, key, "expected lines of KEY: VALUE, with a space after the colon")
		return nil
	}
	lines := map[string]int{}
	for i := 0; i < len(node.Content) && len(d.mistakes) < maxMistakes; i += 2 {
		name := node.Content[i]
		if first, twice := lines[name.Value]; twice {
			d.fail(name, key, "%s is already set on line %d", describeKey(name.Value), first)
			continue
		}
		lines[name.Value] = name.Line
		visit(name, node.Content[i+1])
	}
	return lines
}

func (d *decoder) fields(node *yaml.Node, key string, fields map[string]field) map[string]int {
	names, before := slices.Sorted(maps.Keys(fields)), len(d.mistakes)
	lines := d.entries(node, key, func(name, value *yaml.Node) {
		f, known := fields[name.Value]
		if !known {
			d.fail(name, key, "%s is unknown; the nearest valid name is %q", describeKey(name.Value), nearest(name.Value, names))
			return
		}
		d.decode(value, strings.TrimPrefix(key+"."+name.Value, "."), f.Value)
	})
	for _, name := range names {
		if f := fields[name]; f.required && f.Len() == 0 && len(d.mistakes) == before {
			d.fail(node, key, "%q is missing", name)
		}
	}
	return lines
}

// describeKey quotes only what looks like a key, because a slip can put a secret in a key's place.
func describeKey(name string) string {
	if regexp.MustCompile(`^[A-Za-z_. -]{1,23}$`).MatchString(name) {
		return "the key " + strconv.Quote(name)
	}
	return "this key"
}

func nearest(name string, names []string) string {
	name = strings.ToLower(fmt.Sprintf("%.40s", name))
	return slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}

// scalar reads the text as it was typed, so that a name such as no or 007 stays what it is.
func (d *decoder) scalar(node *yaml.Node, target reflect.Value) (err error) {
	text := strings.TrimSpace(node.Value)
	switch value := target.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return value.UnmarshalText([]byte(text))
	case *time.Duration:
		*value, err = timetext.ParseDuration(text)
	case *bool:
		if (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(text)}).Decode(value) != nil {
			return errors.New("expected true or false")
		}
	case *int, *uint:
		number, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return errors.New("expected a whole number, 0 or more")
		}
		target.Set(reflect.ValueOf(number).Convert(target.Type()))
	case *Path:
		if text == "" || text[0] == '~' {
			return errors.New("expected a path; write out one that starts with ~")
		} else if !filepath.IsAbs(text) {
			text, err = filepath.Abs(filepath.Join(filepath.Dir(d.path), text))
		}
		*value = Path(text)
	default:
		target.SetString(text)
	}
	return err
}
