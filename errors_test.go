package tracker_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

// alteredLedger returns the settings of a closed ledger on which a statement has been run.
func alteredLedger(t *testing.T, statement string) tracker.Config {
	config := tracker.Config{AMQP: []string{testkit.NewVHost(t).URL}, Data: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	testkit.OK(t, testkit.Must(tracker.Open(t.Context(), config)).Close())
	db := testkit.Must(sql.Open("sqlite", filepath.Join(config.Data, "ledger.db")))
	testkit.Must(db.ExecContext(t.Context(), statement))
	testkit.OK(t, db.Close())
	return config
}

func TestAProgramLearnsOfAPartThatFails(t *testing.T) {
	t.Parallel()
	opened := testkit.Must(tracker.Open(t.Context(), alteredLedger(t, "DROP TABLE captures")))
	handler := testkit.Must(opened.Handler(tracker.HandlerOptions{}))
	testkit.Receive(t, opened.Done())
	testkit.Eventually(t, "/readyz to fail", func() bool {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/readyz", nil))
		return answer.Code == http.StatusServiceUnavailable
	})
	for _, err := range []error{opened.Err(), opened.Close(), opened.Err()} {
		if err == nil || !strings.Contains(err.Error(), "capture has stopped") || errors.Is(err, tracker.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestErrorsCanBeMatched(t *testing.T) {
	t.Parallel()
	v, data, ctx := testkit.NewVHost(t), t.TempDir(), t.Context()
	v.DeclareQueue("q", nil)
	opened := openOn(t, v.URL, tracker.Config{Data: data})
	_, unprivileged := v.AddUser(testkit.Permissions{})
	want := func(kind error) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			if !errors.Is(err, kind) {
				t.Errorf("got %v, want %v", err, kind)
			}
		}
	}
	consume := func(on *tracker.Tracker, queue string) error {
		return testkit.Must(on.Consumer(queue, func(context.Context, tracker.Delivery) error { return nil }, tracker.ConsumerOptions{})).Run(ctx)
	}
	want(tracker.ErrDataInUse)(tracker.Open(ctx, tracker.Config{AMQP: []string{v.URL}, Data: data}))
	want(tracker.ErrNewerLedger)(tracker.Open(ctx, alteredLedger(t, "INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")))
	refusing := testkit.Must(tracker.Open(ctx, alteredLedger(t, "CREATE TRIGGER refuse BEFORE INSERT ON journal BEGIN SELECT RAISE(FAIL, 'no room'); END")))
	want(tracker.ErrCannotWrite)(refusing.Publisher().Publish(ctx, tracker.Message{RoutingKey: "q"}))
	_ = refusing.Close() // It may report the same.
	want(tracker.ErrNoQueue)(nil, consume(opened, "missing"))
	want(tracker.ErrAccessRefused)(nil, consume(openOn(t, unprivileged, tracker.Config{}), "q"))
	want(tracker.ErrAccessRefused)(nil, consume(openOn(t, v.URL+"-missing", tracker.Config{}), "q"))
	want(nil)(nil, opened.Err())

	testkit.OK(t, opened.Close())
	testkit.Receive(t, opened.Done())
	closed := want(tracker.ErrClosed)
	closed(nil, opened.Err())
	closed(opened.Publisher().Publish(ctx, tracker.Message{RoutingKey: "q"}))
	closed(opened.Publisher().Batcher(tracker.BatchLimits{}).PublishAsync(ctx, tracker.Message{RoutingKey: "q"}))
	closed(opened.Handler(tracker.HandlerOptions{}))
	closed(opened.CreateToken(ctx, "late", tracker.RoleViewer))
	closed(nil, consume(opened, "q"))
}
