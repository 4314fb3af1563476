package main

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/query"
)

// filterFlags are lists, so that a flag that is given empty or twice is seen and refused.
type filterFlags struct {
	State         []string `group:"Filter" sep:"none" placeholder:"STATE" help:"A state, such as dead."`
	VHost         []string `group:"Filter" sep:"none" placeholder:"NAME" name:"vhost" help:"The vhost."`
	Queue         []string `group:"Filter" sep:"none" placeholder:"PATTERN" help:"The queue that it was seen or failed in, such as billing, 'pay*' or '!*.test'; amq.none for a publish that reached none. May be repeated."`
	Exchange      []string `group:"Filter" sep:"none" placeholder:"PATTERN" help:"The exchange that it was first published to; amq.default for the default. May be repeated."`
	Cause         []string `group:"Filter" sep:"none" placeholder:"TEXT" help:"A cause, exactly as 'tracker groups' shows it."`
	Source        []string `group:"Filter" sep:"none" placeholder:"NAME" help:"The queue that it was captured from."`
	MessageID     []string `group:"Filter" sep:"none" placeholder:"ID" help:"The application's message id."`
	CorrelationID []string `group:"Filter" sep:"none" placeholder:"ID" help:"The correlation id."`
	Key           []string `group:"Filter" sep:"none" placeholder:"KEY:VALUE" help:"A business key or a trace id, such as order:1234."`
	Search        []string `group:"Filter" sep:"none" placeholder:"TEXT" short:"q" help:"Text in the body, headers, route or error."`
	Where         []string `group:"Filter" sep:"none" placeholder:"FIELD=VALUE" help:"type, routing_key, header.NAME or body.PATH, and its value. May be repeated."`
	Since         []string `group:"Filter" sep:"none" placeholder:"TIME" help:"It has an event from this time on: 2h, 14:30, yesterday or 2027-01-02T03:04:05Z."`
	Until         []string `group:"Filter" sep:"none" placeholder:"TIME" help:"It has an event up to this time."`
	Event         []string `group:"Filter" sep:"none" placeholder:"KIND" help:"It has an event of this kind, such as consumed. With --queue, in that queue."`
	Actor         []string `group:"Filter" sep:"none" placeholder:"NAME" help:"The client or person behind that event."`
	Job           []string `group:"Filter" sep:"none" placeholder:"NUMBER" help:"A job that acted on it."`
}

// query fixes times ago, so that every call of one command means the same messages.
func (f *filterFlags) query(ids ...string) (url.Values, error) {
	params := url.Values{
		"state": f.State, "vhost": f.VHost, "queue": f.Queue, "exchange": f.Exchange, "cause": f.Cause, "source": f.Source,
		"message_id": f.MessageID, "correlation_id": f.CorrelationID, "key": f.Key, "q": f.Search, "where": f.Where,
		"since": f.Since, "until": f.Until, "event": f.Event, "actor": f.Actor, "job": f.Job, "id": ids,
	}
	for name, values := range params {
		if slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
			return nil, fmt.Errorf("the filter's %s is empty; give it a value, or leave it out to select any", name)
		}
	}
	if err := query.OnClock(params, time.Now()); err != nil {
		return nil, err
	}
	filter, err := query.ParseFilter(params, time.Now(), query.Masks{})
	if filter.Since != 0 {
		params.Set("since", filter.Since.Time().Format(time.RFC3339Nano))
	}
	if filter.Until != 0 {
		params.Set("until", filter.Until.Time().Format(time.RFC3339Nano))
	}
	return query.Conditions(params), err
}
