package format

import (
	"iter"
	"strconv"
	"strings"
)

// phpValue is one value as PHP's serialize writes it. It is only ever scanned, so no input can exhaust the stack.
type phpValue string

// phpToken is the length of the scalar, or of the opening of the array or object, that s starts with. It is 0 for anything else.
func phpToken(s string) int {
	if strings.HasPrefix(s, "N;") {
		return 2
	}
	if len(s) < 4 || s[1] != ':' {
		return 0
	}
	switch s[0] {
	case 'b', 'i', 'd', 'r', 'R':
		return strings.IndexByte(s, ';') + 1
	case 'a':
		return strings.IndexByte(s, '{') + 1
	case 's', 'E':
		return phpSized(s, 2, `:"`, `";`)
	case 'O':
		if name := phpSized(s, 2, `:"`, `":`); name > 0 {
			if open := strings.IndexByte(s[name:], '{'); open >= 0 {
				return name + open + 1
			}
		}
	case 'C':
		if name := phpSized(s, 2, `:"`, `":`); name > 0 {
			return phpSized(s, name, ":{", "}")
		}
	}
	return 0
}

// phpSized finds the end of a length, opening, that many bytes and closing, which start at from. It is 0 if they are not there.
func phpSized(s string, from int, opening, closing string) int {
	digits, rest, _ := strings.Cut(s[from:], opening)
	size, err := strconv.Atoi(digits)
	if err != nil || size < 0 || size > len(rest) || !strings.HasPrefix(rest[size:], closing) {
		return 0
	}
	return len(s) - len(rest) + size + len(closing)
}

// phpScan is the length of the value that s starts with, or 0. It passes visit the place of each token that is not a key.
func phpScan(s string, visit func(start, end int)) int {
	for at, depth := 0, 0; ; {
		size := phpToken(s[at:])
		if size == 0 {
			return 0
		}
		if visit != nil {
			visit(at, at+size)
		}
		if s[at] == 'a' || s[at] == 'O' {
			depth++
		}
		for at += size; depth > 0 && strings.HasPrefix(s[at:], "}"); at++ {
			depth--
		}
		if depth == 0 {
			return at
		}
		if size = phpToken(s[at:]); size == 0 || s[at] != 's' && s[at] != 'i' {
			return 0
		}
		at += size
	}
}

// phpMember is an entry of an array or a property of an object. It runs from start to end of that value, key included.
type phpMember struct {
	name       string
	value      phpValue
	start, end int
}

func (v phpValue) members() iter.Seq[phpMember] {
	return func(yield func(phpMember) bool) {
		if v == "" || v[0] != 'a' && v[0] != 'O' {
			return
		}
		for at := phpToken(string(v)); ; {
			key := at + phpToken(string(v[at:]))
			end := key + phpScan(string(v[key:]), nil)
			// A private property's name follows its class's and a NUL.
			name := v[at:key].text()
			if end == key || !yield(phpMember{name[strings.LastIndexByte(name, 0)+1:], v[key:end], at, end}) {
				return
			}
			at = end
		}
	}
}

func (v phpValue) get(name string) phpMember {
	for member := range v.members() {
		if member.name == name {
			return member
		}
	}
	return phpMember{}
}

func (v phpValue) last() (value phpValue) {
	for member := range v.members() {
		value = member.value
	}
	return value
}

// text is a string's content or an object's class.
func (v phpValue) text() string {
	if v == "" || v[0] != 's' && v[0] != 'O' && v[0] != 'C' {
		return ""
	}
	digits, rest, _ := strings.Cut(string(v[2:]), `:"`)
	size, _ := strconv.Atoi(digits) // The value has been scanned.
	return rest[:size]
}

// without removes entries from the array that is the member of v with that name. PHP refers back to a value by its
// position among all values, so references are renumbered. It reports false if one would be left dangling, or may be
// hidden in an object that serializes itself.
func (v phpValue) without(array string, drop func(key string) bool) (phpValue, bool) {
	holder := v.get(array)
	if !strings.HasPrefix(string(holder.value), "a:") {
		return "", false
	}
	offset, kept := holder.end-len(holder.value), 0
	var dropped []phpMember
	for entry := range holder.value.members() {
		if drop(entry.name) {
			dropped = append(dropped, phpMember{start: offset + entry.start, end: offset + entry.end})
		} else {
			kept++
		}
	}

	var out strings.Builder
	copied := 0
	replace := func(start, end int, with string) {
		out.WriteString(string(v[copied:start]))
		out.WriteString(with)
		copied = end
	}
	// positions holds the new position of each value so far, or 0 if it has gone.
	positions, count, safe, opaque := []int32{0}, int32(0), true, false
	phpScan(string(v), func(start, end int) {
		if len(dropped) > 0 && start > dropped[0].start {
			replace(dropped[0].start, dropped[0].end, "")
			dropped = dropped[1:]
		}
		token, gone := string(v[start:end]), start < copied
		opaque = opaque || token[0] == 'C'
		switch {
		case gone:
		case start == offset:
			replace(start, end, "a:"+strconv.Itoa(kept)+":{")
		case token[0] == 'C':
			safe = safe && !strings.Contains(token, "r:") && !strings.Contains(token, "R:")
		case token[0] == 'r' || token[0] == 'R':
			target, err := strconv.Atoi(token[2 : len(token)-1])
			if safe = safe && !opaque && err == nil && target >= 0 && target < len(positions) && positions[target] != 0; safe {
				replace(start, end, token[:2]+strconv.Itoa(int(positions[target]))+";")
			}
		}
		switch {
		case token[0] == 'R': // A reference to a variable takes no position of its own.
		case gone:
			positions = append(positions, 0)
		default:
			count++
			positions = append(positions, count)
		}
	})
	replace(len(v), len(v), "")
	return phpValue(out.String()), safe
}
