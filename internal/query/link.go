package query

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

// linkMargin widens a link's stretch of time on both sides, since other systems' clocks differ.
const linkMargin = 5 * time.Minute

// Link leads from a message's page to another system, such as logs or traces.
type Link struct {
	Label, address string
	placeholder    *regexp.Regexp
}

// ParseLinks reads links written LABEL=URL, where the URL has placeholders such as {correlation_id}.
func ParseLinks(texts []string) ([]Link, error) {
	var links []Link
	placeholder := regexp.MustCompile(`\{[\w.-]+\}`)
	for _, text := range texts {
		label, address, _ := strings.Cut(text, "=")
		link := Link{strings.TrimSpace(label), strings.TrimSpace(address), placeholder}
		// A placeholder in the host would let a message choose where the link goes.
		if link.Label == "" || !regexp.MustCompile(`^https?://[^/?#{}\s]+([/?#]|$)`).MatchString(link.address) {
			return nil, fmt.Errorf("the link %.60q must look like Logs=https://logs.example.com/?q={correlation_id}", text)
		}
		for _, found := range placeholder.FindAllString(link.address, -1) {
			name := strings.Trim(found, "{}")
			_, known := linkValues(&ledger.Item{}, "", "")[name]
			if _, err := ParseField(name, Masks{}); err != nil && !known {
				return nil, fmt.Errorf("the link %q has the unknown placeholder %s; docs/dashboard.md lists them", link.Label, found)
			}
		}
		links = append(links, link)
	}
	return links, nil
}

// For is the link's address for a message. It reports false if the message lacks a value that it needs, or has it masked.
func (l Link) For(item *Item, content message.Content, masks Masks) (address string, complete bool) {
	read := func(name string) string {
		field, err := ParseField(name, masks)
		if err != nil {
			return ""
		}
		value, present := field.Value(item, content)
		if !present {
			return ""
		}
		return value
	}
	_, trace, _ := strings.Cut(read("header.traceparent"), "-")
	trace, _, _ = strings.Cut(trace, "-")
	values, complete := linkValues(item, item.Summary.Lead().Queue, cmp.Or(trace, read("header.X-B3-TraceId"))), true
	address = l.placeholder.ReplaceAllStringFunc(l.address, func(found string) string {
		name := strings.Trim(found, "{}")
		value := cmp.Or(values[name], read(name))
		complete = complete && value != "" && !strings.Contains(value, mask.Hidden)
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	})
	return address, complete
}

func linkValues(item *Item, queue, trace string) map[string]string {
	last := item.At
	for i := range item.Events {
		last = max(last, item.Events[i].At)
	}
	from, to := item.At.Add(-linkMargin).Time(), last.Add(linkMargin).Time()
	return map[string]string{
		"id": item.ID.String(), "message_id": item.MessageID, "correlation_id": item.CorrelationID, "trace_id": trace,
		"vhost": item.VHost, "exchange": item.ExchangeName(), "queue": queue,
		"from": from.Format(time.RFC3339), "to": to.Format(time.RFC3339),
		"from_ms": strconv.FormatInt(from.UnixMilli(), 10), "to_ms": strconv.FormatInt(to.UnixMilli(), 10),
	}
}
