package tracker

import (
	"cmp"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/ledger"
)

// The retention unless Config gives another.
const (
	DefaultRetentionAge        = 7 * 24 * time.Hour
	DefaultRetentionFailureAge = 30 * 24 * time.Hour
	DefaultRetentionBytes      = 10 << 30
)

// Unlimited lifts one limit of a Retention.
const Unlimited = -1

// minRetentionBytes catches a size that was meant in megabytes or gigabytes.
const minRetentionBytes = 8 << 20

// Retention says how long messages are kept. A zero field takes its default.
// A message that Tracker may have the only copy of is kept whatever it says.
type Retention struct {
	// Age and FailureAge run from a message's last event. Failures are dead, rejected or killed, and are kept at least as long as the rest.
	Age, FailureAge time.Duration
	// Bytes limits the ledger's size. The oldest messages go first, and failures last.
	Bytes int64
}

func (r Retention) limits() (ledger.Retention, error) {
	switch {
	case r.Age < Unlimited || r.FailureAge < Unlimited:
		return ledger.Retention{}, errors.New("a retention age cannot be negative")
	case r.Bytes != Unlimited && r.Bytes != 0 && r.Bytes < minRetentionBytes:
		return ledger.Retention{}, errors.New("the ledger's size limit must be at least 8 MiB; check its unit")
	}
	return ledger.Retention{
		Age: max(cmp.Or(r.Age, DefaultRetentionAge), 0), FailureAge: max(cmp.Or(r.FailureAge, DefaultRetentionFailureAge), 0),
		Bytes: max(cmp.Or(r.Bytes, DefaultRetentionBytes), 0),
	}, nil
}
