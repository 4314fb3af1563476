package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/route"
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
	// MaybeReplayed marks one that comes from a restored backup.
	MaybeReplayed bool `json:"maybe_replayed,omitzero"`
	// FailedAt is when it first failed, and ReplayError why the broker did not take its latest replay.
	FailedAt    time.Time `json:"failed_at,omitzero"`
	ReplayError string    `json:"replay_error,omitzero"`
	// Edited means that a replay sends an operator's edit, unless it asks for another version.
	Edited bool `json:"edited,omitzero"`
	// HandedBack means that it is in its Source again, and not in its Queue.
	HandedBack bool `json:"handed_back,omitzero"`
	// Retry is set if it is dead, and a retry rule fits it.
	Retry *Retry `json:"retry,omitzero"`
}

// Messages is one page of a list, newest first. Next is empty at the end.
type Messages struct {
	Messages []Message `json:"messages"`
	Next     string    `json:"next"`
	// IndexedFrom is set while the index of the filter's key starts at that time, so that older messages are slow to find.
	IndexedFrom time.Time `json:"indexed_from,omitzero"`
}

type timeline struct {
	Message
	// Properties is nil if the content was not stored.
	Properties *wire.Properties `json:"properties"`
	Events     []event[string]  `json:"events"`
}

func messageOf(item *query.Item) Message {
	lead := item.Summary.Lead()
	m := Message{
		ID: item.ID, State: lead.State, MessageID: item.MessageID, CorrelationID: item.CorrelationID, Type: item.Type,
		At: item.At.Time(), VHost: item.VHost, Exchange: item.ExchangeName(), RoutingKey: item.RoutingKey,
		Queue: lead.Queue, Reason: lead.Reason, Held: item.Summary.Held(), BodySize: query.FirstContent(item).BodySize, Parent: item.Parent,
	}
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		m.Legs = append(m.Legs, Leg{
			Queue: leg.Queue, State: leg.State, Since: leg.Since.Time(), Reason: leg.Reason, Cause: item.CauseOf(leg),
			Source: leg.Source, RetryAt: leg.RetryAt.Time(), Deliveries: leg.Deliveries, Deaths: leg.Deaths, MaybeReplayed: item.MaybeReplayed(leg),
			FailedAt: leg.FailedAt.Time(), ReplayError: leg.ReplayError, Edited: leg.Edited, HandedBack: leg.HandedBack(),
		})
	}
	return m
}

func (a *API) listMessages(c call) error {
	params, filter, err := readFilter(c, "limit", "cursor")
	if err != nil {
		return err
	}
	limit, cursor, err := readPage(params)
	if err != nil {
		return err
	}
	listing, err := c.read.List(c.ctx, filter, query.Cursor(cursor), limit)
	if err != nil {
		return err
	}
	page := Messages{Next: route.CursorText(listing.Next)}
	if unindexed, err := c.read.Unindexed(c.ctx, filter); err != nil {
		return err
	} else if unindexed != nil {
		page.IndexedFrom = unindexed.From.Time()
	}
	for _, item := range listing.Items {
		m := messageOf(item)
		if err := c.addRetries(&m, item); err != nil {
			return err
		}
		page.Messages = append(page.Messages, m)
	}
	return answer(c, page)
}

func readPage(params url.Values) (limit int, cursor int64, err error) {
	if text := params.Get("cursor"); text != "" {
		if cursor, err = strconv.ParseInt(text, 10, 64); err != nil || cursor < 1 {
			return 0, 0, refusal.Invalidf(`the cursor %.30q is not the "next" of an earlier answer`, text)
		}
	}
	limit, err = readCount(params, "limit", usualLimit, MaxLimit)
	return limit, cursor, err
}

// find returns the message that the path names. Its content is that of the leg
// that the queue parameter names or, with none, as it was first seen.
func find(c call) (item *query.Item, ref message.ContentRef, err error) {
	params, err := readQuery(c, "queue", "version")
	if err != nil {
		return nil, ref, err
	} else if len(params["queue"]) > 1 || len(params["version"]) > 1 {
		return nil, ref, refusal.Invalidf(`the parameter "queue" or "version" is given twice`)
	}
	revision, err := message.ParseRevision(params.Get("version"))
	if err != nil {
		return nil, ref, refusal.BadField("version", `"version": %s`, err)
	}
	if item, err = c.read.Message(c.ctx, c.Param("id")); err != nil {
		return nil, ref, err
	} else if params.Get("queue") == "" && params.Get("version") == "" {
		return item, query.FirstContent(item), nil
	}
	leg := item.Summary.Lead()
	if params.Get("queue") != "" {
		if leg, err = query.LegIn(item, params.Get("queue")); err != nil {
			return nil, ref, err
		}
	}
	ref, exists := item.Revision(leg, revision)
	if !exists {
		return nil, ref, refusal.New(refusal.NotFound, "message %s has no edit %s", item.ID, revision)
	}
	return item, ref, nil
}

func (a *API) getMessage(c call) error { return answerMessage(c, c.read.Content) }

// revealMessage is getMessage with the true headers.
func (a *API) revealMessage(c call) error {
	return answerMessage(c, func(ctx context.Context, item *query.Item, ref message.ContentRef) (query.Content, error) {
		return a.ops.Reveal(ctx, c.by, item, ref)
	})
}

func answerMessage(c call, open func(context.Context, *query.Item, message.ContentRef) (query.Content, error)) error {
	item, ref, err := find(c)
	if err != nil {
		return err
	}
	content, err := open(c.ctx, item, ref)
	if err != nil {
		return err
	}
	shown := timelineOf(item)
	if err := c.addRetries(&shown.Message, item); err != nil {
		return err
	}
	if content.Stored {
		shown.Properties = &content.Properties
	}
	return answer(c, shown)
}

func timelineOf(item *query.Item) timeline {
	shown := timeline{Message: messageOf(item)}
	for i := range item.Events {
		shown.Events = append(shown.Events, eventOf(&item.Events[i]))
	}
	return shown
}

// EraseRequest gives the reason for an erasure.
type EraseRequest struct {
	Reason string `json:"reason"`
}

func (a *API) erase(c call) error {
	asked, err := readBody[EraseRequest](c)
	if err != nil {
		return err
	}
	item, err := a.ops.Erase(c.ctx, c.by, c.Param("id"), asked.Reason)
	if err != nil {
		return err
	}
	return answer(c, timelineOf(item))
}

// getBody serves a download whatever the content type says, so that a body is never run as a page.
func (a *API) getBody(c call) error {
	item, ref, err := find(c)
	if err != nil {
		return err
	}
	content, err := a.ops.RevealBytes(c.ctx, c.by, item, ref)
	if err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentLength, strconv.Itoa(len(content.Body)))
	attach(c, item.ID.String()+".bin")
	return c.Blob(http.StatusOK, echo.MIMEOctetStream, content.Body)
}
