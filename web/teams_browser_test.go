package web_test

import (
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestATeamIsChosenInTheTopBar(t *testing.T) {
	c, b := newCompany(t), browser.New(t)
	b.Open(testkit.Must(c.app.SignInLink(t.Context(), c.Base, actor.Actor{Name: "ada", Role: actor.Operator})))
	b.Click("button.primary")
	b.WaitText(".connection", "Live")
	b.Open(c.Base + "/dead")
	b.WaitText("main", mark+" is down")
	b.Click("summary.team")
	b.Screenshot("teams-switcher")
	b.Click(`button[name=team][value=pay]`)
	b.WaitText("summary.team.chosen", "pay")
	b.WaitText("main", "pay is down")

	b.Resize(390, 800)
	b.Open(c.Base + "/")
	b.WaitText(".connection", "Live")
	if text := b.Text("body"); strings.Contains(text, mark) || !strings.Contains(text, "pay is down") {
		t.Errorf("the team's overview says %s", text)
	}
	b.Click("summary.team")
	b.Screenshot("teams-phone")
	b.Click(`button[name=team][value=""]`)
	b.WaitText("main", mark+" is down")
}
