package main

import (
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/testkit"
)

func TestALinkIsNoPromotionAndTeamsAreChecked(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	file := writeFile(t, t.TempDir(), "t.yaml", "teams: {pay: {queues: 'pay*'}, mail: {queues: mail}}")
	run := func(line string, more ...string) result {
		return shell{t: t, input: password}.run(append(append(strings.Fields(line), more...), "--data", data)...)
	}
	run("user add vera --team pay --config", file).want(0, "the viewer role in pay")
	run("token create tom --team pay,mail").want(0)
	run("token create x --team paid --config", file).want(1, `no team "paid"; use mail, pay`)
	run("token create x --team", "").want(1, "empty")
	access := testkit.Must(auth.Open(t.Context(), data))
	defer access.Close()
	for args, want := range map[string]string{
		"VERA": "the viewer role in pay", "vera --role operator": "the operator role in pay", "vera --team mail": "the viewer role in mail",
		"tom": "the viewer role in mail, and the viewer role in pay", "new": "the operator role",
	} {
		_, code, _ := strings.Cut(run("sign-in --url http://localhost "+args).want(0).out, "link=")
		if got := testkit.Must(access.IdentifyLink(t.Context(), code)).Roles(); got != want {
			t.Errorf("%s gave %s", args, got)
		}
	}
	run("user role vera operator").want(0, "the operator role in pay")
	run("user role vera viewer --all-teams").want(0, "has the viewer role,")
	run("token role tom operator --team mail").want(0, "has the operator role in mail.")
	run("token list").want(0, "operator", "mail", "not recorded")
}
