package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
)

const (
	usualLimit = 100
	// MaxLimit bounds one page of a list.
	MaxLimit = 1000
)

// Message is a message as lists show it. State, Queue and Reason are those of its worst leg.
type Message struct {
	ID            message.ID    `json:"id"`
	State         message.State `json:"state"`
	MessageID     string        `json:"message_id"`
	CorrelationID string        `json:"correlation_id"`
	Type          string        `json:"type"`
	At            time.Time     `json:"at"`
	VHost         string        `json:"vhost"`
	Exchange      string        `json:"exchange"`
	RoutingKey    string        `json:"routing_key"`
	Queue         string        `json:"queue"`
	Reason        string        `json:"reason"`
	Held          bool          `json:"held"`
	BodySize      int           `json:"body_size"`
	Parent        message.ID    `json:"parent,omitzero"`
	Legs          []Leg         `json:"legs"`
}

// Leg is a message's standing in one queue or, with no queue, as a publish.
type Leg struct {
	Queue      string        `json:"queue"`
	State      message.State `json:"state"`
	Since      time.Time     `json:"since"`
	Reason     string        `json:"reason,omitzero"`
	Cause      string        `json:"cause,omitzero"`
	Source     string        `json:"source,omitzero"`
	RetryAt    time.Time     `json:"retry_at,omitzero"`
	Deliveries int           `json:"deliveries"`
	Deaths     int           `json:"deaths"`
}

// Messages is one page of a list, newest first. Next is empty at the end.
type Messages struct {
	Messages []Message `json:"messages"`
	Next     string    `json:"next"`
}

type timeline struct {
	Message
	// Properties is nil if the content was not stored.
	Properties *wire.Properties `json:"properties"`
	Events     []event[string]  `json:"events"`
}

func messageOf(item *ledger.Item) Message {
	lead := item.Summary.Lead()
	m := Message{
		ID: item.ID, State: lead.State, MessageID: item.MessageID, CorrelationID: item.CorrelationID, Type: item.Type,
		At: item.At.Time(), VHost: item.VHost, Exchange: item.ExchangeName(), RoutingKey: item.RoutingKey,
		Queue: lead.Queue, Reason: lead.Reason, Held: item.Summary.Held(), BodySize: firstContent(item).BodySize, Parent: item.Parent,
	}
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		m.Legs = append(m.Legs, Leg{
			Queue: leg.Queue, State: leg.State, Since: leg.Since.Time(), Reason: leg.Reason, Cause: ledger.CauseOf(leg),
			Source: leg.Source, RetryAt: leg.RetryAt.Time(), Deliveries: leg.Deliveries, Deaths: leg.Deaths,
		})
	}
	return m
}

func firstContent(item *ledger.Item) message.ContentRef {
	return cmp.Or(item.Content, item.Summary.Lead().Copy.Content)
}

func (a *API) listMessages(c echo.Context) error {
	query, filter, err := a.readFilter(c, "limit", "cursor")
	if err != nil {
		return err
	}
	limit, cursor, err := readPage(query)
	if err != nil {
		return err
	}
	listing, err := a.Ledger.List(c.Request().Context(), filter, ledger.Cursor(cursor), limit)
	if err != nil {
		return err
	}
	page := Messages{Next: cursorText(int64(listing.Next))}
	for _, item := range listing.Items {
		page.Messages = append(page.Messages, messageOf(item))
	}
	return answer(c, page)
}

func readPage(query url.Values) (limit int, cursor int64, err error) {
	if text := query.Get("cursor"); text != "" {
		if cursor, err = strconv.ParseInt(text, 10, 64); err != nil || cursor < 1 {
			return 0, 0, request.Invalid(`the cursor %.30q is not the "next" of an earlier answer`, text)
		}
	}
	limit, err = readCount(query, "limit", usualLimit, MaxLimit)
	return limit, cursor, err
}

func cursorText(cursor int64) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatInt(cursor, 10)
}

// find returns the message that the path names. Its content is that of the leg
// that the queue parameter names or, with none, as it was first seen.
func (a *API) find(c echo.Context) (item *ledger.Item, ref message.ContentRef, err error) {
	query, err := readQuery(c, "queue")
	if err != nil {
		return nil, ref, err
	}
	id, err := message.ParseID(c.Param("id"))
	if err != nil {
		return nil, ref, request.Errorf(http.StatusNotFound, "%s; to find a message id, use /messages?message_id=", err)
	}
	if item, err = a.Ledger.Get(c.Request().Context(), id); err != nil {
		return nil, ref, err
	}
	filter := ledger.Filter{Queue: query.Get("queue")}
	if filter.Queue == "" {
		return item, firstContent(item), nil
	}
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; filter.HasLeg(item, leg) {
			return item, leg.Copy.Content, nil
		}
	}
	return nil, ref, request.Errorf(http.StatusNotFound, "message %s was not seen in the queue %.255q", id, filter.Queue)
}

func (a *API) getMessage(c echo.Context) error { return a.answerMessage(c, false) }

func (a *API) answerMessage(c echo.Context, reveal bool) error {
	item, ref, err := a.find(c)
	if err != nil {
		return err
	}
	if reveal {
		if err := a.Ledger.Audit(c.Request().Context(), action(c, ledger.VerbReveal, "id="+item.ID.String())); err != nil {
			return err
		}
	}
	shown := timeline{Message: messageOf(item)}
	for i := range item.Events {
		shown.Events = append(shown.Events, eventOf[string](&item.Events[i]))
	}
	ref.BodySize = 0 // Only the properties are read.
	content, err := a.Ledger.Content(c.Request().Context(), ref)
	if err == nil {
		properties, _ := wire.ParseProperties(content.Properties) // What is unreadable is marked so in the result.
		if !reveal {
			properties = a.Mask.Properties(properties)
		}
		shown.Properties = &properties
	} else if !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	return answer(c, shown)
}

// getBody serves a download whatever the content type says, so that a body is never run as a page.
func (a *API) getBody(c echo.Context) error {
	item, ref, err := a.find(c)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	content, err := a.Ledger.Content(ctx, ref)
	if err != nil {
		return err
	}
	if err := a.Ledger.Audit(ctx, action(c, ledger.VerbReveal, "id="+item.ID.String())); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentLength, strconv.Itoa(len(content.Body)))
	attach(c, item.ID.String()+".bin")
	return c.Blob(http.StatusOK, echo.MIMEOctetStream, content.Body)
}
