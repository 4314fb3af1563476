package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tracker/tracker/internal/refusal"
)

// MaxFileSize limits the configuration file, and each file of secrets or certificates.
const MaxFileSize = 1 << 20

// File is a configuration file that has been read.
type File struct {
	Path string
	// Flags has the keys that are flags, each with a value of the type that Load was given for it.
	Flags    map[string]reflect.Value
	Sections Sections
	lines    map[string]int
}

// Load reads a file whose keys are the sections and the given flags. Errors name the line, and never quote a secret.
// If the file is YAML but has mistakes, Load returns them together with what it could read.
func Load(path string, flags map[string]reflect.Type) (*File, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	d := &decoder{path: path, source: strings.Split(text, "\n")}
	var root, second yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	if err = documents.Decode(&root); err == nil {
		for err == nil && (second.IsZero() || isBlank(second.Content[0])) {
			err = documents.Decode(&second)
		}
		if err == nil {
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the ---", path, second.Line)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, d.syntaxError(err)
	}

	f := &File{Path: path, Flags: map[string]reflect.Value{}}
	fields := fieldsOf(reflect.ValueOf(&f.Sections).Elem())
	for name, kind := range flags {
		fields[name] = field{Value: reflect.New(kind).Elem()}
	}
	if !root.IsZero() && !isBlank(root.Content[0]) {
		f.lines = d.fields(root.Content[0], "", fields)
	}
	for name := range f.lines {
		if flags[name] != nil {
			f.Flags[name] = fields[name].Value
		}
	}
	return f, errors.Join(d.mistakes...)
}

// syntaxError adds the likely cause, which the library's words seldom give.
func (d *decoder) syntaxError(err error) error {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`).FindStringSubmatch(err.Error())
	line, problem := parts[1], parts[2]
	find := func(expression string) bool {
		i := slices.IndexFunc(d.source, regexp.MustCompile(expression).MatchString)
		if i >= 0 {
			line = fmt.Sprint(i + 1)
		}
		return i >= 0
	}
	switch {
	case strings.Contains(problem, "UTF-8") || strings.Contains(problem, "control characters"):
		find(`[\x00-\x08\x{FFFD}]`)
		problem += "; save the file as UTF-8"
	case strings.Contains(problem, "anchor"), strings.Contains(problem, "alphabetic"):
		if quoted := strings.Split(problem, "'"); len(quoted) == 3 { // The value is quoted, and no line is given.
			find(`^[^#]*(^|[\s\[,])\*` + regexp.QuoteMeta(quoted[1]))
		}
		problem = "a value that starts with * or & needs quotes, as in '*.dlq'"
	case strings.Contains(problem, "tag") || strings.Contains(problem, "expected ',' or") && find(`^[^#]*[\[,]\s*!`):
		problem = "a value that starts with ! needs quotes, as in '!scratch.*'"
	case (strings.Contains(problem, "tab") || strings.Contains(problem, "any token")) && find(`^[ -]*\t`):
		problem = "YAML is indented with spaces, and this line has a tab"
	case find(`^[^#'"]*\x{A0}`):
		problem = "this line has a no-break space, as text from a web page may; type a plain one"
	default:
		problem += "; check the indentation near this line, and put quotes around a value that starts with a sign such as * ! @ or holds : or ?"
	}
	if line == "" {
		line = "1" // The library counts from 0, and leaves that out.
	}
	return fmt.Errorf("%s:%s: %s", d.path, line, problem)
}

// ChangedFlags lists the flags that f and old do not set alike.
func (f *File) ChangedFlags(old *File) (names []string) {
	for _, file := range []*File{f, old} {
		for name := range file.Flags {
			now, before := f.Flags[name], old.Flags[name]
			if !now.IsValid() || !before.IsValid() || !reflect.DeepEqual(now.Interface(), before.Interface()) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Locate adds the line to a later error about a flag that the file has set. f may be nil.
func (f *File) Locate(err error) error {
	if f == nil || err == nil {
		return err
	}
	names := regexp.MustCompile(`--[a-z-]+`).FindAllString(err.Error(), -1)
	if refused := refusal.Of(err); refused != nil && refused.Field != "" {
		names = []string{refused.Field}
	}
	for _, name := range names {
		if name = strings.TrimPrefix(name, "--"); f.Flags[name].IsValid() {
			return fmt.Errorf("%s:%d: %w", f.Path, f.lines[name], err)
		}
	}
	return err
}

// About says which flag an error is about, for Locate.
func About(flag string, err error) error {
	if err == nil {
		return nil
	}
	return refusal.BadField(flag, "%s", err)
}

// ReadText reads a small file in UTF-8, or in UTF-16 with a byte order mark, as Windows tools write it.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if len(text) > MaxFileSize {
		return "", fmt.Errorf("%s is larger than the limit of %d bytes", path, MaxFileSize)
	}
	return string(text), err
}
