package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

// serveDead starts a server that has captured n orders, which billing rejected.
func serveDead(t *testing.T, n int) (*server, *testkit.VHost) {
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("billing.dlq", nil)
	v.DeclareQueue("billing", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "billing.dlq"})
	orders := make([]amqp.Publishing, n)
	for i := range orders {
		orders[i] = amqp.Publishing{MessageId: fmt.Sprint("order-", i), Body: fmt.Appendf(nil, `{"odd":%v}`, i%2 == 1)}
	}
	v.Publish("", "billing", orders...)
	channel := v.Channel()
	for range n {
		delivery, _, err := channel.Get("billing", false)
		testkit.Must(0, cmp.Or(err, delivery.Reject(false)))
	}
	s := serve(t, data, newToken(t, data), "--amqp", v.URL, "--capture", "billing.dlq")
	s.awaitStats(fmt.Sprintf(`"dead":%d,`, n))
	return s, v
}

func TestReplayAndKillFromATerminal(t *testing.T) {
	t.Parallel()
	s, v := serveDead(t, 6)
	s.run("groups").want(0, "billing", "rejected")
	s.run("messages", "--state", "dead", "--limit", "2").want(0, "order-5", "order-4", "the newest 2")

	odd := []string{"replay", "--state", "dead", "--where", "body.odd=true", "--since", "1h"}
	s.run(append(odd, "--dry-run")...).want(0, "3 to replay", "3 to the queue billing", "consumers: 0")
	s.run(odd...).want(1, "add --yes")
	s.run("replay", "--queue", "other", "--expect", "3").want(1, "no message matches")
	s.run(append(odd, "--expect", "4")...).want(1, "selects 3")
	job := strings.TrimSpace(s.run(append(odd, "--yes", "--reason", "fixed")...).want(0, "done: 3 of 3, 3 confirmed").out)
	if got := v.Collect("billing", 3); got[0].MessageId != "order-1" || got[2].MessageId != "order-5" || v.Depth("billing") != 0 {
		t.Errorf("got %s to %s", got[0].MessageId, got[2].MessageId)
	}
	s.run("jobs").want(0, "maria", "fixed")
	again := []string{"replay", "--queue", "billing", "--event", "replayed", "--duplicates", "--dry-run", "--actor"}
	s.run(append(again, "maria")...).want(0, "3 to replay")
	s.run(append(again, "bo")...).want(0, "0 to replay")
	s.run("jobs", "pause", job).want(1, "it is done")

	var first api.Message
	testkit.Must(0, json.Unmarshal([]byte(s.run("messages", "--json", "--message-id", "order-0").want(0).out), &first))
	s.run("replay", first.ID.String(), "--to-queue", "missing").want(1, "DOES NOT EXIST", "1 of 1 did not succeed")
	kill := strings.TrimSpace(s.run("kill", first.ID.String()).want(0, "1 of 1", "tracker jobs undo").out)
	s.run("kill", "--state", "dead", "-y", "--reason", "stale").want(0, "2 of 2")
	s.run("jobs", "undo", kill).want(0, "restore, done: 1 of 1")
	s.run("restore", "--state", "killed", "-y").want(0, "2 of 2")
	s.awaitStats(`"dead":3,`)

	for _, verb := range []string{"replay", "kill", "restore"} {
		s.run(verb, "--queue", "nowhere", "--since", "yesterday", "-y", "--reason", "x").want(3, "nothing to "+verb)
	}
	s.run("restore", "--state", "dead", "-y").want(3, "not killed")
	s.Post("/replays", `{"filter":{"queue":"nowhere"}}`).Want(http.StatusConflict, `"code":"nothing_matches"`)
}

func TestNotesAndWarningsInATerminal(t *testing.T) {
	t.Parallel()
	s, v := serveDead(t, 2)
	note := []string{"note", "--vhost", v.Name, "--queue", "billing", "--cause", "rejected"}
	s.run(append(note, "wait for bo")...).want(0)
	s.run(append(note, "wait for Bo")...).want(0)

	preview := s.run("replay", "--queue", "billing", "--to-queue", "missing", "--dry-run").want(0, "Note by maria on billing (rejected): wait for Bo").err
	lines := strings.Split(strings.TrimSpace(preview), "\n")
	if !strings.Contains(lines[len(lines)-1], "DOES NOT EXIST") || strings.Count(preview, "earlier delivery") != 1 {
		t.Errorf("the preview is:\n%s", preview)
	}
}

func TestExportAndImportFromATerminal(t *testing.T) {
	t.Parallel()
	from, _ := serveDead(t, 3)
	data, path := t.TempDir(), filepath.Join(t.TempDir(), "dead.jsonl")
	to := serve(t, data, newToken(t, data), "--amqp", testkit.NewVHost(t).URL)

	from.run("export", "--state", "dead", "-o", path).want(0, "Exported 3.")
	from.run("export", "-o", path).want(1, "exists")
	if mode := testkit.Must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the file's mode is %v", mode)
	}
	file := string(testkit.Must(os.ReadFile(path)))
	firstLine, _, _ := strings.Cut(file, "\n")
	to.input = firstLine + strings.Repeat("\n", 2*partLines+5) + "{oops\n"
	to.run("import", "-").want(1, fmt.Sprintf("line %d:", 2*partLines+6), "the 1 imported so far are kept")
	to.run("import", path).want(0, "Imported 2, and skipped 1")
	if again := to.run("export").want(0).out; again != file {
		t.Errorf("exported\n%s\nand then\n%s", file, again)
	}
}

func TestExportThatBreaksOffLeavesNoFile(t *testing.T) {
	t.Parallel()
	// A proxy may end a broken answer as if it were whole.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		testkit.Must(fmt.Fprint(w, "{}\n", `{"error":"THIS FILE IS INCOMPLETE: the server stopped"}`, "\n"))
	}))
	defer proxy.Close()
	folder := t.TempDir()
	shell{t: t}.run("export", "--url", proxy.URL, "--token", "any", "-o", filepath.Join(folder, "a.jsonl")).want(1, "broke off after 1")
	if left := testkit.Must(os.ReadDir(folder)); len(left) > 0 {
		t.Errorf("%v was left", left)
	}
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	t.Parallel()
	s, _ := serveDead(t, 1)
	const text = "a\x1b[2J\u009b1m\u202e\r\a\x7f\U000e0001é"
	quoted := testkit.Must(json.Marshal(text))
	s.Post("/errors", fmt.Sprintf(`{"message_id":"order-0","error":%s}`, quoted)).Want(http.StatusOK)
	s.Post("/publish", fmt.Sprintf(`{"messages":[{"routing_key":%s,"message_id":%[1]s,"body":%[1]s}]}`, quoted)).Want(http.StatusOK)
	s.run("replay", "--state", "dead", "--to-queue", text, "--dry-run").want(0, `a\x1b[2J\u009b1m\u202e\r\a\x7f\U000e0001é`)
	s.run("kill", "--state", "dead", "--yes", "--reason", text).want(0)
	for _, args := range [][]string{
		{"messages"}, {"messages", "--json"}, {"groups", "--state", "killed"}, {"jobs"}, {"jobs", "--json"}, {"export"},
	} {
		got := s.run(args...).want(0)
		if strings.ContainsFunc(got.out+got.err, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || !strings.Contains(got.out, "é") {
			t.Errorf("%q printed %q", args, got.out+got.err)
		}
	}
	var listed api.Message
	if testkit.Must(0, json.Unmarshal([]byte(s.run("messages", "--json", "--limit", "1").out), &listed)); listed.MessageID != text {
		t.Errorf("the JSON holds %q", listed.MessageID)
	}
}
