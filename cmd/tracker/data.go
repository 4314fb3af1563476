package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
)

// addressFile, in the data folder, holds the address of the dashboard that last ran there.
const addressFile = "dashboard-url"

type dataFlag struct {
	configFlag
	Data       string `placeholder:"DIR" default:"tracker-data" type:"path" help:"The folder that holds the ledger (default: ${default})."`
	Ledger     string `placeholder:"URL" help:"A PostgreSQL database that holds the ledger, in place of --data. Any number of nodes can share it."`
	LedgerFile string `placeholder:"FILE" help:"A file with that URL, in place of --ledger."`

	// unusedData is the folder that the database has taken the place of.
	unusedData string
}

// useLedger reads the URL's file, and refuses a folder that a flag or key names beside a database. Afterwards Data is empty if Ledger is set.
// A database wins over TRACKER_DATA, which the container image and the systemd unit always set.
func (d *dataFlag) useLedger(dataIsNamed bool) (err error) {
	if _, err := ledger.Describe(d.Data); err != nil {
		return config.About("data", err)
	}
	if d.Ledger, err = secret("ledger", d.LedgerFile, d.Ledger); err != nil || d.Ledger == "" {
		return err
	} else if dataIsNamed {
		return errors.New("both --data and --ledger are set; the ledger is in one place, so use one")
	}
	d.unusedData, d.Data, d.LedgerFile = d.Data, "", ""
	return config.CheckLedger(d.Ledger)
}

func (d dataFlag) location() string { return cmp.Or(d.Ledger, d.Data) }

// shown is the location without its secrets.
func (d dataFlag) shown() string {
	shown, _ := ledger.Describe(d.location()) // useLedger has checked it.
	return shown
}

// needLedger refuses a place with no ledger, where a mistyped name would seem to work.
func (d dataFlag) needLedger(ctx context.Context) error {
	exists, err := ledger.Exists(ctx, d.location())
	if err == nil && !exists {
		return fmt.Errorf("there is no ledger in %s; give the server's folder with --data, or its database with --ledger", d.shown())
	}
	return err
}

func (d dataFlag) openAccess(ctx context.Context) (*auth.Service, error) {
	if err := d.needLedger(ctx); err != nil {
		return nil, err
	}
	return auth.Open(ctx, d.location())
}

// createAccess is openAccess that starts a ledger if there is none, since deployments add people and tokens before the first start.
func (d dataFlag) createAccess(ctx context.Context) (_ *auth.Service, isNew bool, _ error) {
	exists, err := ledger.Exists(ctx, d.location())
	if err != nil {
		return nil, false, err
	}
	access, err := auth.Open(ctx, d.location())
	return access, !exists, err
}

func localAction() ledger.Action {
	issuer := localIssuer()
	return ledger.Action{Actor: issuer.Name, Source: issuer.Source}
}

// localIssuer names whoever runs this command, for the audit record.
func localIssuer() actor.Actor {
	issuer := actor.Actor{Name: fmt.Sprintf("uid %d", os.Getuid()), Source: "command line"}
	if current, err := user.Current(); err == nil {
		issuer.Name = current.Username
	}
	return issuer
}
