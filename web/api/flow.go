package api

import (
	"bufio"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
)

type flow struct {
	// Messages are oldest first.
	Messages []Message  `json:"messages"`
	Steps    []flowStep `json:"steps"`
	// Cut means that the ledger may have more that belong to it. Crowded and Unindexed say why, unless it was just full.
	Cut       bool           `json:"cut"`
	Joins     []flowJoin     `json:"joins"`
	Crowded   []flowJoin     `json:"crowded"`
	Wider     []flowJoin     `json:"wider"`
	Unindexed []unindexedKey `json:"unindexed"`
}

type flowStep struct {
	Kind    query.StepKind `json:"kind"`
	ID      message.ID     `json:"id"`
	At      time.Time      `json:"at"`
	Ended   time.Time      `json:"ended"`
	Service string         `json:"service"`
	Actor   string         `json:"actor,omitzero"`
	Queue   string         `json:"queue,omitzero"`
	Tries   int            `json:"tries"`
	State   message.State  `json:"state"`
	Error   string         `json:"error,omitzero"`
}

type flowJoin struct {
	By    string `json:"by"`
	Value string `json:"value"`
}

type unindexedKey struct {
	Key         string    `json:"key"`
	IndexedFrom time.Time `json:"indexed_from"`
}

func readFlow(c call, others ...string) (*query.Flow, error) {
	params, err := readQuery(c, append(others, "key", "id")...)
	if err != nil {
		return nil, err
	} else if len(params["key"]) > 1 || len(params["id"]) > 1 {
		return nil, refusal.Invalidf("a flow starts from one key or one id")
	}
	return c.read.Flow(c.ctx, params.Get("key"), params.Get("id"))
}

func (a *API) getFlow(c call) error {
	found, err := readFlow(c)
	if err != nil {
		return err
	}
	joins := func(all []query.Join) (shown []flowJoin) {
		for _, join := range all {
			shown = append(shown, flowJoin(join))
		}
		return shown
	}
	shown := flow{Cut: found.Cut(), Joins: joins(found.Joins), Crowded: joins(found.Crowded), Wider: joins(found.Wider)}
	for _, item := range found.Items {
		shown.Messages = append(shown.Messages, messageOf(item))
	}
	for _, s := range found.Steps() {
		shown.Steps = append(shown.Steps, flowStep{s.Kind, s.Item.ID, s.At.Time(), s.Ended.Time(), s.Service, s.Actor, s.Queue, s.Tries, s.State, s.Error})
	}
	for _, u := range found.Unindexed {
		shown.Unindexed = append(shown.Unindexed, unindexedKey{u.Key, u.From.Time()})
	}
	return answer(c, shown)
}

func (a *API) getFlowCSV(c call) error {
	found, err := readFlow(c, "bom")
	if err != nil {
		return err
	}
	marked, err := readSwitch(c.QueryParams(), "bom", strings.HasPrefix(c.by.Source, route.FromBrowser))
	if err != nil {
		return err
	}
	rows := [][]string{{"at", "ended", "step", "service", "id", "message_id", "type", "vhost", "exchange", "routing_key", "queue", "tries", "state", "error", "actor"}}
	for _, s := range found.Steps() {
		rows = append(rows, []string{
			timeCell(s.At), timeCell(s.Ended), string(s.Kind), textCell(s.Service), s.Item.ID.String(), textCell(s.Item.MessageID), textCell(s.Item.Type),
			textCell(s.Item.VHost), textCell(s.Item.ExchangeName()), textCell(s.Item.RoutingKey), textCell(s.Queue),
			strconv.Itoa(s.Tries), s.State.String(), textCell(s.Error), textCell(s.Actor),
		})
	}
	if found.Cut() {
		last := make([]string, len(rows[0]))
		last[0] = "THIS FILE IS INCOMPLETE: the flow was cut short, and its page says where"
		rows = append(rows, last)
	}
	return download(c, a.fileName("flow", "csv"), "text/csv; charset=utf-8", func(out *bufio.Writer) error {
		return newCSV(out, marked).WriteAll(rows)
	}, func(string) {})
}
