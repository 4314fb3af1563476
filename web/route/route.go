// Package route is a row of the route table, which the API and the pages fill and the server guards.
package route

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
)

// DefaultMaxBody bounds a request's body unless its route says otherwise.
const DefaultMaxBody = 1 << 20

// Route is one row. Before Handle runs, the server has checked the request's Host, origin, credential and size.
type Route struct {
	Method string
	// Path is in echo's syntax, without the prefix: "/messages/:id".
	Path   string
	Handle echo.HandlerFunc
	// Act is what the route does or offers, and is empty if it only reads.
	// With it the server asks ops whether the caller may, before it reads the request's body.
	Act ops.Act
	// Public routes need no sign-in.
	Public bool
	// MaxBody, in bytes, replaces DefaultMaxBody.
	MaxBody int64
	// Lasting marks a websocket or a stream. Its request's context also ends
	// when the caller's session or token does, and when the server stops.
	Lasting bool
}

// Read is a GET that any viewer may make.
func Read(path string, handle echo.HandlerFunc) Route { return Get(path, "", handle) }

// Get is a GET for those who may do an act.
func Get(path string, act ops.Act, handle echo.HandlerFunc) Route {
	return Route{Method: http.MethodGet, Path: path, Act: act, Handle: handle}
}

// Post does an act.
func Post(path string, act ops.Act, handle echo.HandlerFunc) Route {
	return Route{Method: http.MethodPost, Path: path, Act: act, Handle: handle}
}

// Public is a route that needs no sign-in.
func Public(method, path string, handle echo.HandlerFunc) Route {
	return Route{Method: method, Path: path, Public: true, Handle: handle}
}

// Limited is the route with another bound on its body.
func (r Route) Limited(maxBody int64) Route {
	r.MaxBody = maxBody
	return r
}

// Streamed is the route marked as Lasting.
func (r Route) Streamed() Route {
	r.Lasting = true
	return r
}

// A caller's Source is one of these, and then their address.
const (
	FromBrowser = "browser "
	FromAPI     = "api "
)

type callerKey struct{}

type caller struct {
	who    actor.Actor
	reader *query.Reader
}

// WithCaller is for the server's guards.
func WithCaller(ctx context.Context, who actor.Actor, reader *query.Reader) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{who, reader})
}

// Caller is who made a request. It is zero on a public route.
func Caller(ctx context.Context) actor.Actor {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c.who
}

// Reader reads for the caller. It is nil if they may read nothing.
func Reader(ctx context.Context) *query.Reader {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c.reader
}

// Unreadable refuses input that could not be read or parsed, unless the cause is its size, which is said as it is.
func Unreadable(what string, err error) error {
	if _, large := errors.AsType[*http.MaxBytesError](err); large || refusal.Of(err) != nil {
		return err
	}
	return refusal.Invalidf("%s cannot be read: %.300s", what, err)
}

// Explain is what the caller may be told of an error. The cause of an unexpected one, whose Kind is zero, is kept for the log.
func Explain(err error) *refusal.Error {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refusal.New(refusal.TooLarge, "the request is larger than the limit of %d bytes", large.Limit)
	}
	return cmp.Or(query.Explain(err), &refusal.Error{Text: "Tracker could not do that; its log has the cause"})
}

// CursorText is where a list goes on, as the next request gives it. It is empty at the end of the list.
func CursorText[T ~int64](cursor T) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatInt(int64(cursor), 10)
}
