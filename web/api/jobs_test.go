package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestReplayOfOneGroup(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(5))
	groups := testkit.Decode[api.Groups](s.Get("/groups")).Groups
	if len(groups) != 2 || groups[0].Count != 5 || groups[1].Filter.Cause != "card declined" {
		t.Fatalf("the groups are %+v", groups)
	}
	filter := string(testkit.Must(json.Marshal(groups[0].Filter)))

	preview := testkit.Decode[api.Preview](s.Post("/replays", `{"dry_run":true,"filter":`+filter+`}`))
	same(t, "the preview", preview.Destinations, []api.Destination{
		{VHost: s.Name, Queue: "billing", Count: 5, Exists: new(true), Depth: new(0), Consumers: new(0)},
	})
	s.Post("/replays", `{"expect":4,"filter":`+filter+`}`).Want(http.StatusConflict, "selects 5")
	s.Get("/jobs").Want(http.StatusOK, `"jobs":[]`)

	asked := `{"expect":5,"reason":"gateway is back","canary":false,"filter":` + filter + `}`
	job := s.awaitJob(s.Post("/replays", asked, "Idempotency-Key", "k1"))
	same(t, "the job", []any{job.State, job.Total, job.Outcomes[message.OutcomeConfirmed], job.Actor, job.Source},
		[]any{ledger.JobDone, 5, 5, "maria", "api 127.0.0.1"})
	s.Post("/replays", asked, "Idempotency-Key", "k1").Want(http.StatusOK, fmt.Sprintf(`"id":"%d"`, job.ID))
	s.Post("/replays", `{"filter":{"state":"dead"}}`, "Idempotency-Key", "k1").Want(http.StatusConflict, "different request")
	s.Post("/replays", asked).Want(http.StatusConflict, "nothing to replay")

	for i, delivery := range s.Collect("billing", 5) {
		same(t, "a replay", delivery.MessageId+" "+delivery.RoutingKey, fmt.Sprint("order-", i, " order.created"))
	}
	same(t, "what is left in the queues", s.Depth("billing")+s.Depth("shipping"), 0)
	same(t, "what is still dead", messageIDs(s.list("state=dead")), "declined-1 declined-0")
	same(t, "the proof", s.audit(fmt.Sprint("event=replayed&message_id=order-3&job=", job.ID), "actor", "reason", "queue", "state", "action", "source"),
		[]string{"maria|gateway is back|billing|confirmed|replay|api 127.0.0.1"})
}

func TestNoMistakeSelectsEverything(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	id := s.list("")[0].ID.String()
	for _, path := range []string{"/replays", "/kills", "/restores"} {
		for body, words := range map[string]string{
			`{}`: "nothing is selected", `null`: "nothing is selected", `{"ids":[]}`: "nothing is selected",
			`{"ids":null,"filter":{}}`:                              "nothing is selected",
			`{"ids":[],"filter":{"state":"dead"}}`:                  "not both",
			`{"ids":[""]}`:                                          "is empty",
			`{"ids":["order-0"]}`:                                   "not a tracker id",
			`{"ids":"` + id + `"}`:                                  `"ids" must be an array`,
			`{"filter":{"state":"dead","queue":" "}}`:               `"queue" is empty`,
			`{"filter":{"state":"dead","queue":null}}`:              `"queue" is empty`,
			`{"filter":{"state":"dead","id":[]}}`:                   `"id" is empty`,
			`{"filter":{"state":"dead","qeue":"a"}}`:                `"qeue" is not a known condition`,
			`{"filter":{"vhost":["a","b"]}}`:                        "given twice",
			`{"filter":{"state":"dead"},"queue":"a"}`:               `"queue" is not a known field`,
			`{"filter":{"state":"dead"},"dryRun":true}`:             `"dryRun" is not a known field`,
			`{"filter":{"state":"dead"},"dry_run":"yes"}`:           "true or false",
			`{"filter":{"state":"dead"},"first":0}`:                 "at least 1",
			`{"filter":{"state":"dead"},"expect":1.5}`:              "a whole number",
			`{"filter":{"job":"0"}}`:                                "not a job",
			`{"filter":{"parent":"` + message.ID{}.String() + `"}}`: "never all zeros",
		} {
			s.Post(path, body).Want(http.StatusBadRequest, words)
		}
		s.Post(path+"?dry_run=true", `{"filter":{"state":"dead"}}`).Want(http.StatusBadRequest, `"dry_run" is not a known parameter`)
		s.Post(path, `{"ids":["`+id+`","`+message.ID{1}.String()+`"]}`).Want(http.StatusNotFound, message.ID{1}.String())
	}
	s.Get("/jobs").Want(http.StatusOK, `"jobs":[]`)
}

func TestKillUndoAndRestore(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(3))
	s.Post("/kills", `{"filter":{"state":"dead"},"dry_run":true}`).Want(http.StatusOK, `"count":5`)
	kill := testkit.Decode[api.Job](s.Post("/kills", `{"filter":{"state":"dead"},"first":2,"reason":"stale"}`).Want(http.StatusOK, `"count":2`))
	other := s.list("message_id=declined-0")[0].ID.String()
	s.Post("/kills", `{"ids":["`+other+`"]}`).Want(http.StatusOK, `"count":1`)
	same(t, "killed", messageIDs(s.list("state=killed")), "declined-0 order-1 order-0")

	undo := fmt.Sprintf("/kills/%d/undo", kill.ID)
	s.Post(undo, `{"dry_run":true}`).Want(http.StatusBadRequest, "not a known field")
	s.Post(undo, "").Want(http.StatusOK, `"count":2`)
	same(t, "killed after the undo", messageIDs(s.list("state=killed")), "declined-0")
	s.Post("/restores", `{"ids":["`+other+`"]}`).Want(http.StatusOK, `"count":1`)
	same(t, "dead in the end", len(s.list("state=dead")), 5)

	kill.Restored = 2
	page := testkit.Decode[api.Jobs](s.Get("/jobs?limit=3"))
	rest := testkit.Decode[api.Jobs](s.Get("/jobs?limit=3&cursor=" + page.Next))
	same(t, "the pages of jobs", []any{len(page.Jobs), rest.Jobs, rest.Next}, []any{3, []api.Job{kill}, ""})
	same(t, "the kill's record", s.audit(fmt.Sprint("action=all&job=", kill.ID), "event", "message_id", "reason", "detail"),
		[]string{"||stale|state=dead; first 2", "killed|order-0|stale|", "killed|order-1|stale|"})
}

func TestPauseResumeAndCancel(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(3))
	job := fmt.Sprint("/jobs/", testkit.Decode[api.Job](s.Post("/replays", `{"filter":{"state":"dead"},"rate":0.001}`)).ID)
	s.Post(job+"/pause", "").Want(http.StatusOK, `"state":"paused"`, "paused by maria")
	s.Post(job+"/pause", "").Want(http.StatusConflict, "it is paused")
	s.Post(job+"/resume", "{}").Want(http.StatusOK, `"state":"running"`)
	s.Post(job+"/cancel", "").Want(http.StatusOK, `"state":"cancelled"`)
	s.Post("/jobs/999/pause", "").Want(http.StatusNotFound)
	same(t, "the actions", s.audit("action=all&actor=maria", "action")[:4], []string{"cancel", "resume", "pause", "replay"})
}

func TestReplayEditedToAnotherQueue(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	id := s.list("message_id=order-0")[0].ID.String()
	s.Post("/replays", `{"ids":["`+id+`"],"edit":{"body":"fixed"}}`).Want(http.StatusBadRequest, `needs "properties"`)
	s.Post("/replays", `{"ids":["`+id+`"],"via":"fanout"}`).Want(http.StatusBadRequest, "not a route")
	s.awaitJob(s.Post("/replays", `{"ids":["`+id+`"],"target":"shipping","edit":{"body":"fixed","properties":{"type":"fix"}}}`))
	got := s.Collect("shipping", 1)[0]
	same(t, "the replay", got.Type+" "+string(got.Body), "fix fixed")
	same(t, "the original", s.Get("/messages/"+id+"/body").Body, `{"order":{"n":0}}`)
	same(t, "the leg's body", s.Get("/messages/"+id+"/body?queue=billing").Body, "fixed")
}
