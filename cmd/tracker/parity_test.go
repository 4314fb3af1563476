package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

// act is one thing that a person can ask for, in the words of each interface that offers it.
// In those, {N} is the tracker id of order N, {vhost} the vhost, {job} the newest job, and {silence} the oldest silence.
type act struct {
	name  string
	least actor.Role
	// before is an admin's call that sets the scene, as PATH BODY.
	before string
	// page is PAGE ACTION FIELDS: the form on PAGE that posts to ACTION, with FIELDS typed into it.
	page, api, command string
	// refusal is part of what even those with the role are told, and audit lists the records that they leave otherwise.
	refusal string
	audit   []string
}

func acts() []act {
	const odd, group = `"filter":{"state":"dead","where":"body.odd=true"}`, `"state":"dead","vhost":"{vhost}","queue":"billing","cause":"rejected"`
	const oddPage, oddFlags = "?state=dead&where=body.odd%3Dtrue", " --state dead --where body.odd=true --yes"
	const handBack = "/replay?state=dead&vhost={vhost}&source=billing.dlq&via=source /replay "
	return []act{
		{
			name: "replay one", least: actor.Operator, audit: []string{"replay||queue=billing id={0}"},
			page: "/messages/{0} /replay", api: `/replays {"filter":{"id":"{0}","queue":"billing"}}`, command: "replay {0} --queue billing",
		}, {
			name: "kill one", least: actor.Operator, audit: []string{"kill||queue=billing id={2}"},
			page: "/messages/{2} /kill", api: `/kills {"filter":{"id":"{2}","queue":"billing"}}`, command: "kill {2} --queue billing",
		}, {
			name: "erase with no reason", least: actor.Admin, refusal: "give a reason",
			page: "/messages/{2} /erase reason=+", api: `/messages/{2}/erase {"reason":" "}`, command: "erase {2}",
		}, {
			name: "erase what is held", least: actor.Admin, refusal: "only copy",
			api: `/messages/{4}/erase {"reason":"asked"}`, command: "erase {4} --reason asked",
		}, {
			name: "erase", least: actor.Admin, audit: []string{"erase|asked|id={2}"},
			page: "/messages/{2} /erase reason=+asked", api: `/messages/{2}/erase {"reason":"asked "}`, command: "erase {2} --reason asked",
		}, {
			name: "kill many with no reason", least: actor.Operator, refusal: "give a reason",
			page: "/kill" + oddPage + " /kill", api: "/kills {" + odd + "}", command: "kill" + oddFlags,
		}, {
			name: "kill with too long a reason", least: actor.Operator, refusal: "may have 1000",
			page: "/kill" + oddPage + " /kill reason={long}", api: "/kills {" + odd + `,"reason":"{long}"}`, command: "kill" + oddFlags + " --reason {long}",
		}, {
			name: "kill many", least: actor.Operator, audit: []string{"kill|stale|state=dead where=body.odd=true"},
			page: "/kill" + oddPage + " /kill reason=stale", api: "/kills {" + odd + `,"reason":"stale"}`, command: "kill" + oddFlags + " --reason stale",
		}, {
			name: "undo", least: actor.Operator, before: `/kills {"ids":["{4}"]}`, audit: []string{"restore|undo of job {job}|job={job}"},
			page: "/jobs/{job} /undo", api: "/kills/{job}/undo {}", command: "jobs undo {job}",
		}, {
			name: "restore by pattern", least: actor.Operator, before: `/kills {"ids":["{6}"]}`, audit: []string{"restore||state=killed queue=bill* queue=!*.test first 1"},
			page:    "/restore?state=killed&queue=bill*&queue=!*.test&first=1 /restore",
			api:     `/restores {"filter":{"state":"killed","queue":["bill*","!*.test"]},"first":1}`,
			command: "restore --state killed --queue bill* --queue !*.test --first 1 --yes",
		}, {
			name: "replay many", least: actor.Operator, audit: []string{"replay|fixed|state=dead queue=billing first 2 to the queue billing"},
			page:    "/replay?state=dead&queue=billing&first=2&via=queue&target=billing /replay reason=fixed",
			api:     `/replays {"filter":{"state":"dead","queue":"billing"},"first":2,"target":"billing","reason":"fixed"}`,
			command: "replay --state dead --queue billing --first 2 --to-queue billing --reason fixed --yes",
		}, {
			name: "pause", least: actor.Operator, before: `/replays {"ids":["{8}","{10}","{12}"],"rate":0.001}`, audit: []string{"pause||job={job}"},
			page: "/jobs/{job} /pause", api: "/jobs/{job}/pause {}", command: "jobs pause {job}",
		}, {
			name: "cancel", least: actor.Operator, audit: []string{"cancel||job={job}"},
			page: "/jobs/{job} /cancel", api: "/jobs/{job}/cancel {}", command: "jobs cancel {job}",
		}, {
			name: "resume what is over", least: actor.Operator, refusal: "it is cancelled",
			api: "/jobs/{job}/resume {}", command: "jobs resume {job}",
		}, {
			name: "note", least: actor.Operator, audit: []string{`note|known|vhost "{vhost}", queue "billing", cause "rejected"`},
			page:    "/messages?state=dead&vhost={vhost}&queue=billing&cause=rejected /note note=known",
			api:     `/groups/note {"filter":{` + group + `},"note":"known"}`,
			command: "note known --vhost {vhost} --queue billing --cause rejected",
		}, {
			name: "reveal", least: actor.Operator, audit: []string{"reveal||id={14}"},
			page: "/messages/{14} -", api: "/messages/{14}/reveal {}",
		}, {
			name: "silence with no reason", least: actor.Operator, refusal: "give a reason",
			page: "/alerts /silences alert=stuck&for=2h", api: `/silences {"alert":"stuck","for":"2h"}`, command: "silence add stuck --for 2h",
		}, {
			name: "silence", least: actor.Operator, audit: []string{"silence|known|dead-count in bill* for 1.5 h"},
			page: "/alerts?queue=bill* /silences alert=dead-count&for=90m&reason=known", api: `/silences {"alert":"dead-count","queue":"bill*","for":"90m","reason":"known"}`,
			command: "silence add dead-count --queue bill* --for 90m --reason known",
		}, {
			name: "end a silence", least: actor.Operator, audit: []string{"unsilence||dead-count in bill*"},
			page: "/alerts /end", api: "/silences/{silence}/end {}", command: "silence end {silence}",
		}, {
			name: "test a webhook that is not there", least: actor.Admin, refusal: "webhook",
			page: "/alerts/test -", api: "/alerts/test {}",
		}, {
			name: "hand back from a running capture", least: actor.Admin,
			audit: []string{"replay|moving|state=dead vhost={vhost} source=billing.dlq first 1 handed back", "stop-capture|moving|billing.dlq?vhost={vhost}"},
			page:  strings.Replace(handBack, "&via", "&first=1&via", 1) + "reason=moving", api: `/captures/hand-back {"queue":"billing.dlq","first":1,"reason":"moving"}`,
			command: "replay --state dead --vhost {vhost} --source billing.dlq --first 1 --hand-back --reason moving --yes",
		}, {
			name: "hand back", least: actor.Operator, before: `/captures/stop {"queue":"billing.dlq"}`,
			audit: []string{"replay||state=dead vhost={vhost} source=billing.dlq handed back"},
			page:  handBack, api: `/captures/hand-back {"queue":"billing.dlq"}`, command: "replay --state dead --vhost {vhost} --source billing.dlq --hand-back --yes",
		}, {
			name: "start a capture", least: actor.Admin, audit: []string{"start-capture|again|billing.dlq?vhost={vhost}"},
			page: "/capture/start - queue=billing.dlq&mode=all&reason=again", api: `/captures/start {"queue":"billing.dlq","reason":"again"}`,
			command: "capture start billing.dlq --reason again",
		}, {
			name: "stop a capture", least: actor.Admin, audit: []string{"stop-capture||billing.dlq?vhost={vhost}"},
			page: "/capture/stop - queue=billing.dlq", api: `/captures/stop {"queue":"billing.dlq"}`, command: "capture stop billing.dlq",
		}, {
			name: "stop what is not captured", least: actor.Admin, refusal: "is not captured",
			page: "/capture/stop - queue=other", api: `/captures/stop {"queue":"other"}`, command: "capture stop other",
		},
	}
}

// Each interface gets a server of its own, so that all three meet the same state and must leave the same records.
func TestEveryActIsTheSameThroughEachInterface(t *testing.T) {
	t.Parallel()
	for _, roles := range [][]actor.Role{{actor.Publisher, actor.Viewer, actor.Operator}, {actor.Admin}} {
		refusals := map[string][]string{}
		for _, through := range []string{"api", "page", "command"} {
			s := newStage(t, roles)
			for _, a := range acts() {
				s.prepare(&a)
				for _, role := range roles {
					got, records := s.try(&a, role, through)
					key := fmt.Sprint(a.name, " as ", role)
					refusals[key] = append(refusals[key], got)

					wantRefusal, wantRecords := a.refusal, []string(nil)
					if !role.Allows(a.least) {
						wantRefusal = "needs the "
					}
					for i := 0; i < len(a.audit) && wantRefusal == ""; i++ {
						wantRecords = append(wantRecords, string(role)+"|"+s.fill(a.audit[i]))
					}
					if !strings.Contains(got, wantRefusal) || (got == "") != (wantRefusal == "") {
						t.Errorf("%s, through the %s: refused with %q, want %q", key, through, got, wantRefusal)
					}
					if diff := cmp.Diff(wantRecords, records); diff != "" {
						t.Errorf("%s, through the %s: audit records, -want +got:\n%s", key, through, diff)
					}
				}
			}
			s.Terminate()
		}
		for key, texts := range refusals {
			if len(slices.Compact(slices.Clone(texts))) != 1 {
				t.Errorf("%s is refused in different words: %q", key, texts)
			}
		}
	}
}

// stage is a server with 16 dead orders, and a token named after each role.
type stage struct {
	*server
	t      *testing.T
	tokens map[actor.Role]string
	names  map[string]string
}

func newStage(t *testing.T, roles []actor.Role) *stage {
	served, v := serveDead(t, 16)
	s := &stage{served, t, map[actor.Role]string{}, map[string]string{"{vhost}": v.Name, "{long}": strings.Repeat("x", 1001)}}
	for _, role := range roles {
		s.tokens[role] = strings.TrimSpace(s.run("token", "create", string(role), "--role", string(role)).want(0).out)
	}
	for _, m := range testkit.Decode[api.Messages](s.Get("/messages")).Messages {
		s.names["{"+strings.TrimPrefix(m.MessageID, "order-")+"}"] = m.ID.String()
	}
	return s
}

func (s *stage) fill(text string) string {
	for name, value := range s.names {
		text = strings.ReplaceAll(text, name, value)
	}
	return text
}

func (s *stage) prepare(a *act) {
	if path, body, some := strings.Cut(s.fill(a.before), " "); some {
		if job := testkit.Decode[api.Job](s.Post(path, body).Want(http.StatusOK)); job.ID != 0 {
			s.names["{job}"] = fmt.Sprint(job.ID)
		}
	}
	if all := testkit.Decode[api.Silences](s.Get("/silences")).Silences; len(all) > 0 {
		s.names["{silence}"] = all[0].ID
	}
}

// try returns what an act is refused with, if it is, and the audit records that it leaves. An interface that lacks it uses the API.
func (s *stage) try(a *act, role actor.Role, through string) (refusal string, records []string) {
	before, caller := len(s.audit()), testkit.Caller{T: s.t, Base: s.url, Token: s.tokens[role]}
	switch path, body, _ := strings.Cut(s.fill(a.api), " "); {
	case through == "page" && a.page != "":
		refusal = refusalIn(s.submit(caller, append(strings.Fields(s.fill(a.page)), "")))
	case through == "command" && a.command != "":
		if r := s.run(append(strings.Fields(s.fill(a.command)), "--token", caller.Token)...); r.status != 0 {
			_, refusal, _ = strings.Cut(strings.TrimSpace(r.err), "tracker: ")
		}
	default:
		refusal = refusalIn(caller.Post(api.Root+path, body))
	}
	records = s.audit()
	return strings.ReplaceAll(refusal, s.names["{vhost}"], "{vhost}"), append([]string(nil), records[:len(records)-before]...)
}

func refusalIn(answer testkit.Answer) string {
	var failure api.Failure
	if answer.Status >= http.StatusBadRequest {
		testkit.Must(0, json.Unmarshal([]byte(answer.Body), &failure))
	}
	return failure.Error
}

// submit takes a form from an admin's page, so that others can send what they are not offered. For the action "-" it posts to the page itself.
func (s *stage) submit(caller testkit.Caller, words []string) testkit.Answer {
	page, action, fields := words[0], words[0], url.Values{}
	if words[1] != "-" {
		admin := testkit.Caller{T: s.t, Base: s.url, Token: s.Token}
		action, fields = findForm(s.t, admin.Get(page).Want(http.StatusOK).Body, words[1])
	}
	for name, values := range testkit.Must(url.ParseQuery(words[2])) {
		fields[name] = values
	}
	return caller.Post(action, fields.Encode(), "Content-Type", "application/x-www-form-urlencoded", "Accept", "application/json")
}

func findForm(t *testing.T, page, actionEnd string) (action string, fields url.Values) {
	t.Helper()
	attributes := func(n *html.Node) url.Values {
		found := url.Values{}
		for _, a := range n.Attr {
			found.Set(a.Key, a.Val)
		}
		return found
	}
	for form := range testkit.Must(html.Parse(strings.NewReader(page))).Descendants() {
		if a := attributes(form); form.Data == "form" && a.Get("method") == "post" && strings.HasSuffix(a.Get("action"), actionEnd) {
			fields = url.Values{}
			for input := range form.Descendants() {
				if i := attributes(input); input.Data == "input" && (i.Get("type") != "checkbox" && i.Get("type") != "radio" || i.Has("checked")) {
					fields.Add(i.Get("name"), i.Get("value"))
				}
			}
			return a.Get("action"), fields
		}
	}
	t.Fatalf("no form posts to %s:\n%s", actionEnd, page)
	return "", nil
}

// audit lists the actions, newest first, as ACTOR|VERB|REASON|DETAIL.
func (s *stage) audit() (records []string) {
	rows := testkit.Must(csv.NewReader(strings.NewReader(s.Get("/audit.csv?action=all").Want(http.StatusOK).Body)).ReadAll())
	cell := func(row []string, heading string) string { return row[slices.Index(rows[0], heading)] }
	for _, row := range rows[1:] {
		if cell(row, "event") == "" {
			detail := strings.ReplaceAll(cell(row, "detail"), "; ", " ")
			records = append(records, strings.Join([]string{cell(row, "actor"), cell(row, "action"), cell(row, "reason"), detail}, "|"))
		}
	}
	return records
}
