package api_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestAuditFile(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	file := s.Get("/audit.csv").Want(http.StatusOK)
	if !regexp.MustCompile(`^at,id,message_id,event,actor,reason,.*\r\n\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z,\w{26},order-0,consumed,`).MatchString(file.Body) {
		t.Errorf("the file starts %.300q", file.Body)
	}
	if name := file.Header.Get("Content-Disposition"); !regexp.MustCompile(`^attachment; filename="tracker-staging-audit-\w+\.csv"$`).MatchString(name) {
		t.Errorf("it is named %s", name)
	}
	same(t, "with a mark", s.Get("/audit.csv?bom=true").Body, "\uFEFF"+file.Body)

	s.Post("/kills", `{"filter":{"message_id":"order-0"},"reason":"stale"}`).Want(http.StatusOK)
	for query, want := range map[string][]string{
		"message_id=order-0":               {"order-0|consumed|", "order-0|dead-lettered|", "order-0|killed|maria"},
		"message_id=order-0&queue=billing": {"order-0|dead-lettered|", "order-0|killed|maria"},
		"state=dead&event=dead-lettered":   {"declined-0|dead-lettered|", "declined-1|dead-lettered|"},
		"actor=maria":                      {"order-0|killed|maria"},
		"since=1m":                         {"order-0|killed|maria"},
		"actor=nobody":                     nil,
		"action=Kill":                      {"||maria", "order-0|killed|maria"},
		"action=all":                       {"||maria", "order-0|killed|maria", "||tracker"},
	} {
		same(t, query, s.audit(query, "message_id", "event", "actor"), want)
	}
	s.Get("/audit.csv?action=killed").Want(http.StatusBadRequest, "is not an action")
	s.Get("/audit.csv?action=kill&queue=billing").Want(http.StatusBadRequest, "to filter by queue")
	s.Get("/audit.csv?event=kill").Want(http.StatusBadRequest, "is not an event")
}

func TestAuditCellsStayText(t *testing.T) {
	t.Parallel()
	cells := [][2]string{
		{"=1+1", "'=1+1"}, {"+1", "'+1"}, {"-1", "'-1"}, {"@SUM(A1)", "'@SUM(A1)"}, {"\t =1", "'\t =1"}, {"＝1", "'＝1"},
		{"a,\"b\"\nc é", "a,\"b\"\nc é"}, {"\x00\x1b[2J\xff", "\uFFFD\uFFFD[2J\uFFFD"},
	}
	s := newServer(t, func(s seeder) {
		for _, cell := range cells {
			s.dead(cell[0], "", cell[0])
		}
	})
	for i, row := range s.audit("event=dead-lettered", "message_id", "reason") {
		same(t, "a row", row, cells[i][1]+"|"+cells[i][1])
	}
}

func TestOperatorsActsOutliveMessages(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(600))
	kill := testkit.Decode[api.Job](s.Post("/kills", `{"filter":{"state":"dead"},"reason":"stale"}`))
	s.Post("/restores", `{"filter":{"message_id":"order-7"}}`).Want(http.StatusOK)
	want := slices.Sorted(slices.Values(s.audit("actor=maria", "at", "id", "message_id", "event", "reason", "queue", "job")))
	same(t, "events before", len(want), 603)

	testkit.Must(0, s.tracker.Close())
	s.open(t, tracker.Retention{Age: time.Microsecond, FailureAge: time.Microsecond})
	same(t, "what retention keeps", messageIDs(s.awaitCount("", 1)), "order-7")
	same(t, "events after", slices.Sorted(slices.Values(s.audit("actor=maria", "at", "id", "message_id", "event", "reason", "queue", "job"))), want)
	same(t, "by job", len(s.audit(fmt.Sprint("job=", kill.ID), "id")), 602)
	same(t, "by event", len(s.audit("event=restored", "id")), 1)
	same(t, "by action", len(s.audit("action=kill", "id")), 603)
}

// cancelling ends a request as soon as the first part of its answer has been written.
type cancelling struct {
	http.ResponseWriter
	cancel func()
}

func (c cancelling) Write(data []byte) (int, error) {
	c.cancel()
	return c.ResponseWriter.Write(data)
}

func (c cancelling) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func TestDownloadThatFailsMidwayDoesNotLookComplete(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1000))
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		s.handler.ServeHTTP(cancelling{w, cancel}, r.WithContext(ctx))
	}))
	defer failing.Close()
	for _, path := range []string{"/audit.csv", "/export.jsonl"} {
		part, err := testkit.Caller{T: t, Base: failing.URL + api.Root, Token: s.Token}.Try(http.MethodGet, path, nil)
		lines := strings.Split(strings.TrimSpace(part.Body), "\n")
		if last := lines[len(lines)-1]; err == nil || len(lines) < 10 || !strings.Contains(last, "THIS FILE IS INCOMPLETE") {
			t.Errorf("%s ended after %d lines with %v and %q", path, len(lines), err, last)
		}
		if path == "/export.jsonl" {
			s.Post("/imports", part.Body).Want(http.StatusBadRequest, "export again")
		}
	}
}
