//go:build linux

package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/testkit"
)

// cluster is the database of several nodes, and what was seen of them. Only the test's goroutine uses it.
type cluster struct {
	t       *testing.T
	primary *postgresnode.Node
	conn    *pgx.Conn

	// takeovers has the times until another node led, by what ended the last leader.
	takeovers map[ending][]time.Duration
	// rolled has, for each rolling restart, how many messages were processed again.
	rolled    []int
	lateSends []string
}

type ending string

const (
	killed  ending = "`kill -9`"
	frozen  ending = "SIGSTOP"
	cutOff  ending = "Loss of the database"
	stopped ending = "SIGTERM"
)

// witness has the database itself note each commit of a node that has been removed, and each capture by one that does not lead.
// Its triggers run as the transaction commits, which then holds the locks that a removal and a takeover need.
const witness = `
	CREATE SCHEMA chaos;
	CREATE TABLE chaos.witnessed (what text);
	CREATE FUNCTION chaos.witness() RETURNS trigger LANGUAGE plpgsql AS $$
	DECLARE
		writer bigint := substring(current_setting('application_name') FROM ' node (\d+)$');
		leader bigint := (SELECT node FROM lease);
	BEGIN
		IF writer NOT IN (SELECT node FROM nodes) OR TG_TABLE_NAME = 'capture_marks' AND writer IS DISTINCT FROM leader THEN
			INSERT INTO chaos.witnessed VALUES (format('%s: node %s wrote to %s, while the nodes were %s and the leader %s',
				now(), writer, TG_TABLE_NAME, (SELECT array_agg(node) FROM nodes), leader));
		END IF;
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER witness AFTER INSERT ON journal INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chaos.witness();
	CREATE CONSTRAINT TRIGGER witness AFTER INSERT ON capture_marks INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chaos.witness();
	CREATE CONSTRAINT TRIGGER witness AFTER UPDATE ON ledger INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chaos.witness();`

func (w *world) startCluster() {
	t := w.t
	var edits []edit
	if w.skew != 0 {
		edits = append(edits, shiftClock())
	}
	for name := range strings.FieldsFuncSeq(w.without, func(r rune) bool { return r == ',' }) {
		if _, known := checks()[name]; !known {
			t.Fatalf("-without: there is no check %q", name)
		}
		edits = append(edits, checks()[name])
	}
	buildEdited(t, edits...)

	// By this default a crash loses the last commits, and a standby is not waited for. Tracker must not go by it. No power is cut.
	primary, err := postgresnode.Start(t.Context(), postgresnode.Options{Settings: []string{"synchronous_commit=off", "fsync=off", "wal_keep_size=1GB"}})
	testkit.OK(t, err)
	c := &cluster{t: t, primary: primary, takeovers: map[ending][]time.Duration{}}
	t.Cleanup(func() {
		c.hangUp()
		testkit.OK(t, c.primary.Stop())
	})
	w.cluster = c
	for i, name := range []string{"a", "b", "c"} {
		relay := testkit.NewRelay(t, primary.Addr())
		w.addServer(&server{
			name: name, disk: &disk{}, database: relay, brokers: w.broker.addRelays(t),
			place: []string{"--ledger", strings.Replace(primary.URL(), primary.Addr(), relay.Addr(), 1)},
			env:   []string{fmt.Sprintf("%s=%s", shiftVariable, time.Duration(i-1)*w.skew/2)},
		}, "--node", name)
	}
	testkit.OK(t, postgresnode.Exec(t.Context(), primary.URL(), "SET synchronous_commit = on;"+witness))
	await(t, "the nodes to report their clocks", func() bool {
		return len(c.ask("SELECT '' FROM nodes HAVING max(skew) - min(skew) >= $1", int64(w.skew*9/10))) > 0
	})
}

// ask returns one column of texts.
func (c *cluster) ask(statement string, args ...any) []string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), waitLimit)
	defer cancel()
	if c.conn == nil {
		conn, err := pgx.Connect(ctx, c.primary.URL())
		testkit.OK(c.t, err)
		c.conn = conn
	}
	rows, _ := c.conn.Query(ctx, statement, args...) // Collecting gives the error.
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	testkit.OK(c.t, err)
	return texts
}

func (c *cluster) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close(context.Background()) // The database may have gone.
		c.conn = nil
	}
}

// members names the nodes that have not been removed, in order.
func (c *cluster) members() []string {
	return c.ask("SELECT convert_from(name, 'UTF8') FROM nodes ORDER BY name")
}

// leader is empty if no node leads.
func (c *cluster) leader() string {
	return strings.Join(c.ask("SELECT convert_from(name, 'UTF8') FROM lease JOIN nodes USING (node)"), "")
}

// awaitWhole waits until every node is a member once, and one leads. It returns that one, or else the only server.
func (w *world) awaitWhole() *server {
	w.t.Helper()
	at := 0
	await(w.t, "every node to be back", func() bool {
		if w.cluster == nil {
			return true
		}
		leader := w.cluster.leader()
		at = slices.IndexFunc(w.servers, func(s *server) bool { return s.name == leader })
		return at >= 0 && slices.EqualFunc(w.cluster.members(), w.servers, func(name string, s *server) bool { return name == s.name })
	})
	return w.servers[at]
}

// timeTakeover ends a leader, and waits for the next.
func (c *cluster) timeTakeover(old *server, how ending, end func()) {
	c.t.Helper()
	began := time.Now()
	end()
	await(c.t, "another node to lead", func() bool { leader := c.leader(); return leader != "" && leader != old.name })
	c.takeovers[how] = append(c.takeovers[how], time.Since(began))
}

func (c *cluster) awaitRemoval(s *server) {
	c.t.Helper()
	await(c.t, "the others to remove a node", func() bool { return !slices.Contains(c.members(), s.name) })
}

func (c *cluster) judge(a *account) {
	for _, what := range c.ask("SELECT what FROM chaos.witnessed") {
		a.fail(deposedWrites, "%s", what)
	}
	for _, what := range c.lateSends {
		a.fail(deposedSends, "%s", what)
	}
}

func (c *cluster) table() string {
	var text strings.Builder
	text.WriteString("| Takeover after | Times | Median | Longest |\n|---|---|---|---|\n")
	for _, how := range []ending{killed, frozen, cutOff, stopped} {
		if took := slices.Sorted(slices.Values(c.takeovers[how])); len(took) > 0 {
			fmt.Fprintf(&text, "| %s | %d | %.2f s | %.2f s |\n", how, len(took), took[len(took)/2].Seconds(), took[len(took)-1].Seconds())
		}
	}
	fmt.Fprintf(&text, "\nMessages processed again during each rolling restart: %v.\n\n", c.rolled)
	return text.String()
}
