package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tracker/tracker/web/api"
)

// scopedCalls lists the pages that are timed for a team. {id} is that of one of its dead messages.
func scopedCalls() []string {
	return []string{
		"/", "/?range=30d", "/dead", "/messages", "/messages?state=dead", "/messages?state=consumed", "/messages/{id}", "/search?q={message_id}",
		"/queues", "/alerts", "/jobs", "/audit", "/metrics",
	}
}

// teamRows times each page for a member of one of twelve teams, who has a seventh of the messages, and for someone who sees all.
func teamRows(r *run) {
	file := "teams:\n"
	for _, name := range append(fewQueues(), "legal", "mobile", "returns", "stock", "tax") {
		file += fmt.Sprintf("  %s: {queues: ['%[1]s*', '*?vhost=%[1]s'], exchanges: ['%[1]s.*']}\n", name)
	}
	config := filepath.Join(r.work, "teams.yaml")
	check(os.WriteFile(config, []byte(file), 0o600))
	all := r.serve(r.stored(large), launch{flags: []string{"--config", config}}).signIn()
	defer all.kill()
	member := *all
	member.token = strings.TrimSpace(string(must(r.command(r.binary, "token", "create", r.name("member"), "--role", "admin", "--team", "billing", "--data", all.data).Output())))

	var dead api.Messages
	decode(member.get("/api/v1/messages?state=dead&limit=1"), &dead)
	insist(len(dead.Messages) == 1 && dead.Messages[0].Queue == "billing", "the team's newest dead message is %v", dead.Messages)
	fillIn := strings.NewReplacer("{id}", dead.Messages[0].ID.String(), "{message_id}", dead.Messages[0].MessageID)
	for _, call := range scopedCalls() {
		var scoped, unscoped samples
		words := []string{"GET", fillIn.Replace(call)}
		for start := time.Now(); len(scoped) < 40*r.rounds && (len(scoped) < 20 || time.Since(start) < time.Duration(r.rounds)*time.Second); {
			scoped, unscoped = append(scoped, member.timeCall(words)), append(unscoped, all.timeCall(words))
		}
		ratio := scoped.median() / unscoped.median()
		printRow("`GET "+call+"` for one team at "+r.sized(large), millis(scoped.median()), "unscoped: "+millis(unscoped.median()), times(ratio), "≤ 1.5 ×", verdict(ratio <= 1.5))
	}
	all.stop()
}
