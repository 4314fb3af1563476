package web_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/testkit"
)

func asJSON(value any) string { return string(testkit.Must(json.Marshal(value))) }

func jobID(a testkit.Answer) string {
	var job struct{ ID json.Number }
	if _ = json.Unmarshal([]byte(a.Body), &job); job.ID == "" { // The answer is shown either way.
		a.Want(0)
	}
	return job.ID.String()
}

// actAsTheOthers leaves the other team's jobs, edits, notes, silences and audit records, and returns their ids.
func (c *company) actAsTheOthers(t *testing.T) (ids []string) {
	them := c.holding(actor.Actor{Name: mark, Teams: map[string]actor.Role{"ship": actor.Admin}})
	for path, request := range map[string]object{
		"kills":   {"ids": []string{c.ids[mark+"-killed"]}},
		"replays": {"ids": []string{c.ids["dead-in-both"]}, "edit": object{"properties": object{}, "body": mark + " edit"}},
	} {
		request["reason"] = mark
		ids = append(ids, jobID(them.Post("/api/v1/"+path, asJSON(request))))
	}
	ids = append(ids, jobID(c.Post("/api/v1/replays", asJSON(object{"ids": []string{c.ids[mark+"-replayed"]}, "reason": mark}))))
	testkit.Eventually(t, "both replays", func() bool { return strings.Count(them.Get("/api/v1/jobs").Body, `"state":"done"`) == 3 })
	ids = append(ids, jobID(them.Post("/api/v1/kills", asJSON(object{"ids": []string{c.ids[mark+"-guarded"]}, "reason": mark}))))
	them.Get("/api/v1/jobs").Want(http.StatusOK, "awaiting-approval")
	them.Post("/api/v1/groups/note", asJSON(object{"filter": c.group(mark), "note": mark})).Want(http.StatusOK)
	them.Post("/api/v1/messages/"+c.ids["dead-in-both"]+"/reveal", "").Want(http.StatusOK)
	them.Get("/api/v1/export.jsonl?q=" + mark).Want(http.StatusOK)
	them.Post("/api/v1/captures/start", asJSON(object{"queue": mark + ".spare.dlq"})).Want(http.StatusOK)
	them.Post("/api/v1/silences", asJSON(object{"alert": "dead-age", "for": "1h", "reason": mark}))
	c.Post("/api/v1/silences", asJSON(object{"alert": "stuck", "queue": mark + "*", "for": "1h", "reason": mark}))
	for _, silence := range testkit.Decode[struct{ Silences []struct{ ID string } }](them.Get("/api/v1/silences")).Silences {
		ids = append(ids, silence.ID)
	}
	if len(ids) != 6 {
		t.Fatalf("the other team has the jobs and silences %v", ids)
	}
	c.await(t, "/api/v1/alerts", mark+".in")
	return ids
}

func (c *company) group(team string) object {
	return object{"state": "dead", "vhost": c.vhost.Name, "queue": team + ".in", "cause": team + " is down"}
}

// theirs is all that the other team has, as an admin sees it, and all that has reached its queues.
func (c *company) theirs() string {
	all := fmt.Sprint(c.vhost.Depth(mark+".in"), c.Get("/api/v1/export.jsonl?queue=no-"+mark+".in").Want(http.StatusOK).Body)
	for _, path := range []string{"export.jsonl", "silences", "groups", "jobs?actor=" + mark} {
		all += c.Get("/api/v1/"+path, "Tracker-Team", "ship").Want(http.StatusOK).Body
	}
	for _, capture := range testkit.Decode[struct {
		Captures []struct{ Queue, State string }
	}](c.Get("/api/v1/captures", "Tracker-Team", "ship")).Captures {
		all += fmt.Sprint(capture.Queue, capture.State == "stopped")
	}
	return all
}

// The walk takes its routes from the router, and gives each every kind of id and request, so a new route needs nothing here.
func TestATeamReachesNothingOfAnothersByAnyRoute(t *testing.T) {
	c := newCompany(t)
	ids := c.actAsTheOthers(t)
	before, member := c.theirs(), c.member("pay", actor.Admin)
	for _, name := range []string{mark + "-dead", mark + "-killed", mark + "-refused-by-key", mark + "-of-nobody", "dead-in-both", "dead-in-theirs", "captured-twice"} {
		ids = append(ids, c.ids[name])
	}
	marked, seen := regexp.MustCompile("(?i).{0,100}("+mark+"|7a 65 62 72 61|\\bship\\b[^.]).{0,60}"), new(strings.Builder)
	check := func(what, answer string) {
		t.Helper()
		if seen.WriteString(answer); strings.Contains(answer, mark) || strings.Contains(answer, "7a 65 62") || strings.Contains(answer, "ship") {
			for _, leak := range marked.FindAllString(answer, 1) {
				t.Errorf("%s shows %s", what, leak)
			}
		}
	}
	// Nothing that is asked has the whole mark in it, since answers repeat what was asked.
	queries := []string{
		"", "state=dead", "state=killed", "queue=*", "q=zeb", "q=order-1", "by=cause", "by=queue", "by=routing_key", "action=all", "event=replayed",
		"word=queue:", "word=exchange:", "word=body.", "word=header.", "word=routing_key:", "id=" + c.ids["dead-in-both"], "id=" + c.ids[mark+"-dead"],
	}
	for _, r := range c.server.Table() {
		if r.Method != http.MethodGet || r.Public || r.Path == "/ws" {
			continue
		}
		var paths []string
		if parameter := regexp.MustCompile(`:\w+`); parameter.MatchString(r.Path) {
			for _, id := range ids {
				path := parameter.ReplaceAllString(r.Path, id)
				paths = append(paths, path, path+"?version=1", path+"?version=original&queue=pay.in", path+"?body=hex")
			}
		} else {
			for _, query := range queries {
				paths = append(paths, r.Path+"?"+query)
			}
		}
		for _, path := range paths {
			answer := member.Get(path)
			if check(path, answer.Body); answer.Status == http.StatusInternalServerError {
				t.Errorf("%s failed: %s", path, answer.Body)
			}
		}
	}

	t.Log("live frames, while an admin watches the same views")
	views := map[string]bool{}
	for _, found := range regexp.MustCompile(`data-live="([^"]+)"`).FindAllStringSubmatch(seen.String(), -1) {
		view := strings.ReplaceAll(found[1], "&amp;", "&")
		if name, _, _ := strings.Cut(view, "?"); !views[name] {
			views[name] = true
			watching := c.watch(t, c.Caller, view)
			check(view, firstFrame(t, member, view))
			_ = watching.Close()
		}
	}
	if len(views) < 15 {
		t.Errorf("the pages have only the live views %v", views)
	}

	t.Log("counts")
	figures := testkit.Decode[struct {
		States, Events              map[string]int
		Deaths, Confirmed, Answered int
	}](member.Get("/api/v1/stats"))
	maps.DeleteFunc(figures.States, func(_ string, n int) bool { return n == 0 })
	// Publishes to "orders" are no team's.
	if got := fmt.Sprint(figures.States, figures.Deaths, figures.Confirmed, figures.Answered, figures.Events["consumed"], figures.Events["killed"], figures.Events["replayed"]); got != "map[confirmed:1 consumed:2 dead:5] 5 3 5 4 0 0" {
		t.Errorf("the figures are %s", got)
	}
	for state, want := range map[string]int{"": 8, "dead": 5, "consumed": 2, "confirmed": 1, "killed": 0} {
		if got := strings.Count(member.Get("/api/v1/messages?state="+state).Body, `"message_id"`); got != want {
			t.Errorf("%d messages are listed as %q", got, state)
		}
	}
	member.Get("/metrics").Want(http.StatusOK, "tracker_messages{state=\"dead\"} 5\n", "tracker_events_total{event=\"dead-lettered\"} 3\n")
	member.Get("/api/v1/jobs").Want(http.StatusOK, `"jobs":[]`)
	for _, alert := range testkit.Decode[struct {
		Alerts []struct {
			Name  string
			Value float64
		}
	}](member.Get("/api/v1/alerts")).Alerts {
		if alert.Name == "dead-count" && alert.Value != 5 {
			t.Errorf("the alert counts %v dead", alert.Value)
		}
	}

	t.Log("a right guess finds no more than a wrong one")
	for _, guess := range []string{"q=" + mark, "cause=" + mark + "+is+down", "queue=" + mark + ".in", "source=" + mark + ".dlq", "actor=" + mark, "where=body." + mark + "-letter~" + mark + "-letter", "job=" + ids[0], "job=" + ids[1], "event=replayed"} {
		if !strings.Contains(c.Get("/api/v1/messages?"+guess).Body, `"message_id"`) || strings.Contains(member.Get("/api/v1/messages?"+guess).Want(http.StatusOK).Body, `"message_id"`) {
			t.Errorf("%s finds something for the team, or nothing for an admin", guess)
		}
	}
	theirs := c.ids[mark+"-dead"]
	for path, missing := range map[string]string{"/api/v1/messages/" + theirs: "7" + theirs[1:], "/api/v1/flow?id=" + theirs: "7" + theirs[1:], "/api/v1/jobs/" + ids[0]: "999"} {
		id := path[strings.LastIndexAny(path, "/=")+1:]
		if a, b := member.Get(path).Want(http.StatusNotFound), member.Get(strings.TrimSuffix(path, id)+missing); strings.Replace(b.Body, missing, id, 1) != a.Body {
			t.Errorf("%s gives %s, and one that is missing %s", path, a.Body, b.Body)
		}
	}

	t.Log("acts")
	now, everyDead := time.Now().Add(time.Hour).UTC().Format(time.RFC3339), object{"state": "dead"}
	requests := []object{
		{}, {"reason": "r"}, {"filter": c.group(mark), "note": "", "replaces": mark}, {"queue": mark + ".dlq"}, {"queue": mark + ".in", "force": true},
		{"ids": []string{theirs}, "reason": "r"}, {"ids": []string{c.ids[mark+"-killed"]}}, {"id": theirs, "error": "e"}, {"id": c.ids["dead-in-theirs"], "queue": mark + ".in", "error": "e"},
		{"id": theirs, "queue": mark + ".in", "as_of": now}, {"filter": everyDead, "via": "queue", "target": mark + ".in"},
		{"messages": []object{{"routing_key": mark + ".in", "body": "b"}}}, {"queue": "*", "for": "1h", "reason": "r"},
		{"filter": everyDead, "reason": "r", "dry_run": true}, {"filter": object{"q": "order-1"}, "reason": "r", "dry_run": true}, {"filter": object{"queue": mark + "*"}, "reason": "r", "kill_held": true},
		{"filter": object{"state": "killed"}}, {"filter": object{"queue": "*"}, "reason": "r"},
	}
	for _, r := range c.server.Table() {
		if r.Method == http.MethodGet || r.Public {
			continue
		}
		parameter, some := regexp.MustCompile(`:\w+`), requests
		if parameter.MatchString(r.Path) {
			some = []object{{}, {"reason": "r"}, {"queue": mark + ".in", "as_of": now, "reason": "r"}}
		}
		var paths []string
		for _, id := range ids {
			paths = append(paths, parameter.ReplaceAllString(r.Path, id))
		}
		for _, path := range slices.Compact(paths) {
			for _, request := range some {
				body, kind := asJSON(request), "application/json"
				if !strings.HasPrefix(path, "/api/") {
					body, kind = asForm(request).Encode(), "application/x-www-form-urlencoded"
				}
				answer := member.Do(r.Method, path, body, "Content-Type", kind)
				if answer.Status == http.StatusInternalServerError {
					t.Errorf("%s failed on %s", path, body)
				} else if !strings.Contains(body, mark) {
					check(path+" with "+body, answer.Body)
				}
			}
		}
	}
	testkit.Eventually(t, "the team's own jobs", func() bool {
		jobs := member.Get("/api/v1/jobs").Body
		return strings.Contains(jobs, `"state":"done"`) && !strings.Contains(jobs, `"state":"running"`)
	})
	if after := c.theirs(); after != before {
		t.Errorf("the other team had\n%s\nand has\n%s", before, after)
	}
}

func asForm(request object) url.Values {
	form := url.Values{}
	for name, value := range request {
		switch value := value.(type) {
		case object:
			maps.Copy(form, asForm(value))
		case []string:
			form["id"] = value
		default:
			form.Set(name, fmt.Sprint(value))
		}
	}
	return form
}

// watch keeps a view rendered for a caller.
func (c *company) watch(t *testing.T, caller testkit.Caller, view string) *websocket.Conn {
	socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(c.Base, "http")+"/ws", http.Header{"Authorization": {"Bearer " + caller.Token}})
	testkit.OK(t, err)
	defer response.Body.Close()
	testkit.OK(t, socket.SetReadDeadline(time.Now().Add(testkit.Timeout)))
	testkit.OK(t, socket.WriteJSON(map[string][]string{"views": {view}}))
	for frame := []byte(nil); !strings.Contains(string(frame), `"region"`); {
		_, frame, err = socket.ReadMessage()
		testkit.OK(t, err)
	}
	return socket
}

func TestATeamSendsOnlyToItsOwn(t *testing.T) {
	c := newCompany(t)
	app, operator := c.member("pay", actor.Publisher), c.member("pay", actor.Operator)
	publish := func(by testkit.Caller, m object, headers ...string) testkit.Answer {
		m["body"] = "b"
		return by.Post("/api/v1/publish", asJSON(object{"messages": []object{m}}), headers...)
	}
	for _, m := range []object{
		{"routing_key": mark + ".in"}, {"exchange": mark + "s"}, {"exchange": "orders"}, {"exchange": "tracker.replay." + mark + ".in"},
		{"routing_key": "pay.in", "headers": object{"CC": []string{"pay.out", mark + ".in"}}}, {"routing_key": "pay.in", "headers": object{"BCC": []string{mark + ".in"}}},
	} {
		publish(app, m).Want(http.StatusForbidden, "does not belong to the team pay")
	}
	publish(app, object{"routing_key": "pay.in", "headers": object{"CC": []string{"pay.out"}}}, "Idempotency-Key", "k").Want(http.StatusOK)
	namesake := c.holding(actor.Actor{Name: "pay publisher", Teams: map[string]actor.Role{"ship": actor.Publisher}})
	publish(namesake, object{"routing_key": mark + ".in"}, "Idempotency-Key", "k").Want(http.StatusOK)

	replay := func(name string, request object) testkit.Answer {
		request["ids"] = []string{c.ids[name]}
		return operator.Post("/api/v1/replays", asJSON(request))
	}
	replay("own", object{"via": "queue", "target": mark + ".in"}).Want(http.StatusForbidden, "does not belong")
	replay("dead-in-both", object{"via": "exchange"}).Want(http.StatusForbidden, "orders")
	replay("copied", object{}).Want(http.StatusForbidden, "header CC")
	replay("own", object{"via": "exchange", "dry_run": true}).Want(http.StatusOK)
	replay("refused", object{"dry_run": true}).Want(http.StatusOK)

	t.Log("a team's first edit is its own, though another team made one before")
	c.member("ship", actor.Operator).Post("/api/v1/replays", asJSON(object{"ids": []string{c.ids["dead-in-both"]}, "edit": object{"properties": object{}, "body": mark}}))
	for _, request := range []object{{"edit": object{"properties": object{}, "body": "ours"}}, {"version": "1", "duplicates": true}, {"version": "original", "duplicates": true}} {
		c.await(t, "/api/v1/jobs/"+jobID(replay("dead-in-both", request)), `"state":"done"`)
	}
	var bodies []string
	for _, delivery := range c.vhost.Collect("pay.in", 4) {
		bodies = append(bodies, string(delivery.Body))
	}
	if got := fmt.Sprint(bodies); got != `[b ours ours {"pay-letter":"pay-letter"}]` {
		t.Errorf("the queue got %s", got)
	}
}

func TestRolesAndViewsAreByTeam(t *testing.T) {
	c := newCompany(t)
	kill := func(by testkit.Caller, filter object, headers ...string) testkit.Answer {
		return by.Post("/api/v1/kills", asJSON(object{"filter": filter, "reason": "r"}), headers...)
	}
	chosen := []string{"Cookie", session(c.postForm("/team", url.Values{"team": {"pay"}, "next": {"/dead"}}))}
	ada := auth.Vouched{Actor: actor.Actor{Name: "ada", Role: actor.Viewer}, Groups: []string{"pay-oncall"}}
	mixed := []string{"Cookie", strings.TrimSuffix(chosen[1], "_team=pay") + "=" + testkit.Must(c.app.Access.SignInVouched(t.Context(), ada, "a test"))}
	anyone, theirs := testkit.Caller{T: t, Base: c.Base}, c.ids[mark+"-dead"]
	anyone.Get("/api/v1/messages/"+theirs, mixed...).Want(http.StatusOK, mark)
	kill(anyone, object{"id": theirs}, mixed...).Want(http.StatusForbidden, "needs the operator role in the team that owns it")
	kill(anyone, c.group(mark), mixed...).Want(http.StatusForbidden, "needs the operator role in the team that owns it")
	anyone.Get("/api/v1/messages/"+c.ids["dead-in-both"]+"/body?queue="+mark+".in", mixed...).Want(http.StatusForbidden)
	anyone.Get("/api/v1/messages/"+c.ids["dead-in-both"]+"/body?queue=pay.in", mixed...).Want(http.StatusOK, "pay-letter")
	if page := anyone.Get("/messages/"+theirs, mixed...).Want(http.StatusOK).Body; strings.Contains(page, "/kill") {
		t.Error("a viewer of a message is offered a kill")
	}
	c.member("pay", actor.Admin).Post("/api/v1/imports", "").Want(http.StatusForbidden, "in all of Tracker")

	t.Log("a job of several teams shows each its own rows")
	job, viewer := jobID(kill(c.Caller, object{"id": []string{c.ids["dead-in-both"], theirs}, "queue": []string{"pay.in", mark + ".in"}})), c.member("pay", actor.Viewer)
	viewer.Get("/api/v1/jobs/"+job).Want(http.StatusForbidden, "also acts on other teams")
	anyone.Post("/api/v1/kills/"+job+"/undo", "", mixed...).Want(http.StatusForbidden)
	if csv := viewer.Get("/api/v1/audit.csv?action=kill").Want(http.StatusOK, "several teams", "pay.in").Body; strings.Contains(csv, mark) || strings.Contains(csv, theirs) {
		t.Errorf("the audit trail is %s", csv)
	}

	t.Log("a chosen view stays, and bounds acts")
	if page := c.Get("/dead", chosen...).Want(http.StatusOK, "pay is down", "Team: pay").Body; strings.Contains(page, mark) {
		t.Error("the view shows the other team")
	}
	c.Get("/messages/"+theirs, chosen...).Want(http.StatusForbidden, "switch the team")
	before := c.theirs()
	kill(c.Caller, object{"state": "dead"}, chosen...).Want(http.StatusOK, `"total":4`)
	if c.theirs() != before {
		t.Error("a kill in one team's view touched another's messages")
	}
	viewer.Get("/api/v1/messages", "Tracker-Team", "ship").Want(http.StatusBadRequest, "no team named")

	t.Log("a team that is taken out of the file grants nothing, and its sockets close")
	socket := c.watch(t, viewer, "rows?")
	defer socket.Close()
	testkit.Must(c.app.Reload(t.Context(), actor.Actor{Name: "root"}, config.Sections{}))
	viewer.Get("/api/v1/messages").Want(http.StatusForbidden, "a team that is configured")
	c.Get("/dead", chosen...).Want(http.StatusOK, mark)
	for {
		if _, _, err := socket.ReadMessage(); websocket.IsUnexpectedCloseError(err) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestEachTeamIsToldOfItsOwnAlerts(t *testing.T) {
	c := newCompany(t)
	queues := map[string]string{"pay": `"pay.in"`, "ship": `"` + mark + `.in"`, "": `"no-` + mark + `.in"`}
	for team, queue := range queues {
		testkit.Eventually(t, "the alert of "+queue, func() bool { return strings.Contains(c.told[team].String(), queue) })
	}
	for _, team := range []string{"pay", "ship"} {
		addressed := `"queue":` + queues[team] + `,"exchange":"amq.default"`
		testkit.Eventually(t, "the alert on publishes to "+queues[team], func() bool { return strings.Contains(c.told[team].String(), addressed) })
		c.member(team, actor.Viewer).Get("/api/v1/alerts").Want(http.StatusOK, addressed)
	}
	c.member("pay", actor.Admin).Post("/api/v1/alerts/test", "").Want(http.StatusNoContent)
	for team, said := range c.told {
		for other, queue := range queues {
			if other != team && strings.Contains(said.String(), queue) {
				t.Errorf("%q was told of %s", team, queue)
			}
		}
		if strings.Contains(said.String(), "only a test") != (team == "pay") {
			t.Errorf("after the team's test, %q has had %s", team, said)
		}
	}

	operator := c.member("pay", actor.Operator)
	operator.Post("/api/v1/silences", `{"alert":"broker-unreachable","for":"1h","reason":"r"}`).Want(http.StatusForbidden, "all of Tracker")
	operator.Post("/api/v1/silences", `{"queue":"*","for":"1h","reason":"hush"}`)
	for team, want := range map[string]bool{"pay": true, "ship": false} {
		if strings.Contains(c.Get("/alerts", "Tracker-Team", team).Body, "hush") != want {
			t.Errorf("silenced in %s is not %v", team, want)
		}
	}
}
