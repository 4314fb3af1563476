package doctor

import (
	"context"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/ledger/postgres"
)

const (
	ledgerSubject = "ledger"
	oldestServer  = 13_0000
)

func (e *examination) checkDatabase(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, verifyLimit)
	defer cancel()
	facts, err := postgres.Examine(limited, e.Ledger)
	if err != nil {
		e.say(Problem, ledgerSubject, "%s", strings.Join(strings.Fields(err.Error()), " "))
		return
	}
	name, _ := ledger.Describe(e.Ledger) // It has been reached.
	// Reading a ledger of an earlier format would migrate it.
	if e.judgeDatabase(name, facts); facts.Format == postgres.Format() && !facts.ReadOnly {
		e.verifyLedger(ctx, ledgerSubject, e.Ledger)
	}
}

func (e *examination) judgeDatabase(name string, f postgres.Facts) {
	say := func(verdict Verdict, format string, args ...any) { e.say(verdict, ledgerSubject, format, args...) }
	switch {
	case f.Version < oldestServer:
		say(Problem, "%s is PostgreSQL %s; Tracker needs %d or later", name, f.Release, oldestServer/1_0000)
	case f.ReadOnly:
		say(Problem, "%s is read-only, as a standby is; name the primary, or all the hosts with commas between", name)
	default:
		say(OK, "%s is PostgreSQL %s; logged in as %q", name, f.Release, f.User)
	}

	switch {
	case f.Verified:
		say(OK, "the connection has TLS, and the server's certificate is checked")
	case f.Local:
		say(OK, "the connection stays on this machine")
	case f.Encrypted:
		say(Note, "the connection has TLS, but the server's certificate is not checked; add sslmode=verify-full to the URL")
	default:
		say(Note, "the connection has no TLS, so message bodies cross the network in the clear; add sslmode=verify-full to the URL")
	}

	switch newer := postgres.CheckFormat(f.Format); {
	case newer != nil:
		say(Problem, "%v", newer)
	case f.Format == 0 && !f.CanCreate:
		say(Problem, "there is no ledger, and %q may not create tables; give Tracker a database of its own, which its user owns", f.User)
	case f.Format == 0:
		say(Note, "there is no ledger in the schema %q yet; the server will make one", f.Schema)
	case !f.Owns:
		say(Problem, "%q does not own the ledger's tables, so it cannot vacuum or upgrade them; log in as their owner", f.User)
	case f.Format < postgres.Format():
		say(Note, "the ledger has format %d; the first node of this release moves it to %d, which stops the older ones", f.Format, postgres.Format())
	case len(f.Nodes) == 0:
		say(OK, "the ledger has format %d, and no node is running", f.Format)
	default:
		say(OK, "the ledger has format %d, and these nodes are running: %s", f.Format, strings.Join(f.Nodes, ", "))
	}

	switch {
	case !f.WantsStandby && f.Standbys == 0:
		say(Note, "no standby has the commits; unless the storage itself is replicated, losing it loses everything since the last backup, held messages included")
	case !f.WantsStandby:
		say(Note, "no standby is synchronous, so a failover may lose the latest commits, held messages among them; set synchronous_standby_names")
	case f.Synchronous > 0:
		say(OK, "a synchronous standby has each commit before Tracker relies on it, so a failover to it loses nothing")
	case f.Hidden > 0:
		say(Note, "commits wait for a synchronous standby, but whether a connected one is that is unknown; grant pg_monitor to %q to see", f.User)
	default:
		say(Problem, "commits wait for a synchronous standby, and none is connected, so the ledger cannot write; start one, or clear synchronous_standby_names")
	}

	switch {
	case !f.Fsync:
		say(Problem, "fsync is off, so a power cut can lose held messages or ruin the database; turn it on")
	case !f.FullPageWrites:
		say(Note, "full_page_writes is off, so a power cut can ruin the database unless its storage writes whole pages")
	default:
		say(OK, "fsync is on, and Tracker's commits wait for it")
	}
	if f.Checksums {
		say(OK, "data checksums are on")
	} else {
		say(Note, "data checksums are off, so damage to small rows, such as jobs and credentials, would go unnoticed; turn them on with pg_checksums")
	}

	switch {
	case f.Pooled:
		say(Note, "a pooler is in between, and its limits are unknown; let it take %d clients and open %d server connections for each node", ledger.MaxConnections, ledger.LeastPooled)
	case f.Room < ledger.MaxConnections:
		say(Problem, "there is room for only %d more connections, and a node may open %d; raise max_connections or the user's limit, or use PgBouncer", f.Room, ledger.MaxConnections)
	default:
		say(OK, "there is room for %d more connections, and a node opens up to %d", f.Room, ledger.MaxConnections)
	}
}
