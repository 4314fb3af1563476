package main

import (
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/config"
)

// secrets returns the values of a flag, or the lines of the file that its -file flag names.
// Its errors never quote a value.
func secrets(flag, path string, values ...string) ([]string, error) {
	values = meaningfulLines(strings.Join(values, "\n"))
	if path == "" {
		return values, nil
	}
	if len(values) > 0 {
		return nil, fmt.Errorf("both --%s and --%[1]s-file are set, as flags, variables or keys; use one", flag)
	}
	text, err := config.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("--%s-file: %w", flag, err)
	}
	if values = meaningfulLines(text); len(values) == 0 {
		return nil, fmt.Errorf("--%s-file: %s is empty", flag, path)
	}
	return values, nil
}

// secret is secrets for a flag that takes one value. It is empty if neither flag is set.
func secret(flag, path, value string) (string, error) {
	values, err := secrets(flag, path, value)
	if len(values) > 1 {
		return "", fmt.Errorf("--%s takes one value, but there are %d lines", flag, len(values))
	}
	return strings.Join(values, ""), err
}

// wholeSecret is secret for a value that may start with #, so its file has no comments.
func wholeSecret(flag, path, value string) (string, error) {
	if path != "" && value != "" {
		return "", fmt.Errorf("both --%s and --%[1]s-file are set, as flags, variables or keys; use one", flag)
	} else if path != "" {
		text, err := config.ReadText(path)
		if err != nil {
			return "", fmt.Errorf("--%s-file: %w", flag, err)
		}
		if value = text; strings.TrimSpace(value) == "" {
			return "", fmt.Errorf("--%s-file: %s is empty", flag, path)
		}
	}
	if value = strings.TrimSpace(value); strings.ContainsAny(value, "\r\n") {
		return "", fmt.Errorf("--%s takes one value, but there are several lines", flag)
	}
	return value, nil
}

// meaningfulLines leaves out blank lines, comments and surrounding space.
func meaningfulLines(text string) []string {
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}
