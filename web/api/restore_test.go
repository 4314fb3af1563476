package api_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestRestoredFailuresAreMarked(t *testing.T) {
	t.Parallel()
	s, restored := newServer(t, outage(3)), t.TempDir()
	marked := func() (inPreview, inList int) {
		for _, m := range s.list("state=dead") {
			for _, leg := range m.Legs {
				if leg.MaybeReplayed && leg.Queue == "billing" {
					inList++
				}
			}
		}
		return testkit.Decode[api.Preview](s.Post("/replays", `{"filter":{"state":"dead"},"dry_run":true}`)).MaybeReplayed, inList
	}
	testkit.OK(t, tracker.Backup(t.Context(), s.data, filepath.Join(restored, "ledger.db"), "test"))
	if inPreview, inList := marked(); inPreview+inList != 0 {
		t.Errorf("in the original, %d are marked in the preview and %d in the list", inPreview, inList)
	}
	testkit.OK(t, s.tracker.Close())
	s.data = restored
	s.open(t, tracker.Retention{})
	if inPreview, inList := marked(); inPreview != 5 || inList != 5 {
		t.Errorf("of 5, %d are marked in the preview and %d in the list", inPreview, inList)
	}
}

func TestFiguresTakePatterns(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(3))
	s.Get("/stats?queue=bill*").Want(http.StatusOK, `"deaths":5`)
	s.Get("/stats?queue=!bill*&exchange=ord*").Want(http.StatusOK, `"deaths":0`, `"consumed":5`)
}
