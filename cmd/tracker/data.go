package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
)

// addressFile, in the data folder, holds the address of the dashboard that last ran there.
const addressFile = "dashboard-url"

type dataFlag struct {
	configFlag
	Data string `placeholder:"DIR" default:"tracker-data" type:"path" help:"The folder that holds the ledger (default: ${default})."`
}

func (d dataFlag) hasLedger() bool {
	_, err := os.Stat(filepath.Join(d.Data, ledger.FileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// needLedger refuses a folder with no ledger, where a mistyped --data would seem to work.
func (d dataFlag) needLedger() error {
	if !d.hasLedger() {
		return fmt.Errorf("there is no ledger in %s; give the server's folder with --data", d.Data)
	}
	return nil
}

func (d dataFlag) openAccess(ctx context.Context) (*auth.Service, error) {
	if err := d.needLedger(); err != nil {
		return nil, err
	}
	return auth.Open(ctx, d.Data)
}

// localIssuer names whoever runs this command, for the audit record.
func localIssuer() actor.Actor {
	issuer := actor.Actor{Name: fmt.Sprintf("uid %d", os.Getuid()), Source: "command line"}
	if current, err := user.Current(); err == nil {
		issuer.Name = current.Username
	}
	return issuer
}
