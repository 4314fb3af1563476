package main

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/web/api"
)

// readPassword has no flag behind it, because other users and the shell's history can see flags.
func readPassword(ctx context.Context) (string, error) {
	if !isTerminal(os.Stdin) {
		text, err := io.ReadAll(io.LimitReader(api.Text(os.Stdin), config.MaxFileSize))
		return string(text), err
	}
	// In raw mode Ctrl-C is a key that ends the reading, so the terminal is always restored.
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(os.Stdin.Fd()), before) //nolint:errcheck // Nothing more could be done.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		if typed[i], err = terminal.ReadPassword(prompt); err != nil || ctx.Err() != nil {
			return "", errors.New("no password was given, so nothing was changed")
		}
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ, so nothing was changed")
	}
	return typed[0], nil
}
