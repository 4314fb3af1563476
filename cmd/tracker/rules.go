package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/tracker/tracker/web/api"
)

type rulesCommand struct {
	List   rulesListCommand `cmd:"" default:"withargs" help:"List the retry rules."`
	Pause  ruleCommand      `cmd:"" help:"Pause a rule. Its messages then count as dead."`
	Resume ruleCommand      `cmd:"" help:"Resume a rule. It retries what has fallen due."`
}

type rulesListCommand struct {
	JSON bool `help:"Print a JSON object for each rule."`
	client
}

func (c *rulesListCommand) Run(ctx context.Context) error {
	all, err := get[api.RetryRules](ctx, &c.client, "/retry-rules", nil)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(all.Rules...)
	}
	list := newTable()
	list.row("ID", "NAME", "QUEUES", "CAUSE", "AFTER", "TO RETRY", "STATE")
	for _, rule := range all.Rules {
		state := "on"
		if rule.Paused {
			state = "paused by " + rule.PausedBy
		} else if len(rule.PausedJobs) > 0 {
			state = "waits for job " + strings.Join(rule.PausedJobs, ", ")
		}
		list.row(rule.ID, rule.Name, strings.Join(rule.Queues, ", "), brief(rule.Cause), strings.Join(rule.After, ", "), strconv.Itoa(rule.Due), state)
	}
	return list.flush()
}

type ruleCommand struct {
	Rule   string `arg:"" help:"The rule's id or name."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record."`
	client
}

func (c *ruleCommand) Run(ctx context.Context, command *kong.Context) error {
	all, err := get[api.RetryRules](ctx, &c.client, "/retry-rules", nil)
	if err != nil {
		return err
	}
	name, verb := strings.TrimSpace(c.Rule), command.Selected().Name
	i := slices.IndexFunc(all.Rules, func(rule api.RetryRule) bool { return rule.ID == name || rule.Name == name })
	if i < 0 {
		return fmt.Errorf("there is no retry rule with the id or name %q; `tracker rules` lists them", name)
	}
	rule, err := post[api.RetryRule](ctx, &c.client, "/retry-rules/"+all.Rules[i].ID+"/"+verb, api.ReasonRequest{Reason: c.Reason})
	if err == nil {
		say("The rule %s is %sd.", rule.Name, verb)
	}
	return err
}
