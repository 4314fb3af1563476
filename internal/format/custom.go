package format

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/wire"
)

// ErrorHeaders describes an application's own format. Any part may be empty.
type ErrorHeaders struct {
	// Cause holds the error, and Queue the name of the queue that failed.
	Cause, Queue string
	// Drop lists what else a replay leaves off. A name that ends in * stands for every name with that start.
	Drop []string
}

// CustomFormat is the format of some queues.
type CustomFormat struct {
	Match pattern.List
	ErrorHeaders
}

// CustomFormats are in order of precedence.
type CustomFormats []CustomFormat

// Stale lists the headers that a replay leaves off, by the first format that matches any of the queues.
func (c CustomFormats) Stale(vhost string, queues ...string) []string {
	for i := range c {
		if f := &c[i]; f.matches(vhost, queues...) {
			return slices.DeleteFunc(append([]string{f.Cause, f.Queue}, f.Drop...), func(name string) bool { return name == "" })
		}
	}
	return nil
}

func (f *CustomFormat) matches(vhost string, queues ...string) bool {
	return slices.ContainsFunc(queues, func(queue string) bool { return queue != "" && f.Match.Match(vhost, queue) })
}

// refine corrects a death by the first format that matches the letter's own queue, or the one that it failed in.
func (c CustomFormats) refine(letter *Letter, death *Death) {
	headers := letter.Properties.Headers
	for i := range c {
		f := &c[i]
		queue := strings.TrimSpace(text(headers, f.Queue))
		if !f.matches(letter.VHost, letter.Source, cmp.Or(queue, death.Queue)) {
			continue
		}
		cause, isText := headers.Get(f.Cause).Text()
		if value := headers.Get(f.Cause); !isText && value.Type() != wire.TypeVoid {
			cause = value.String()
		}
		if cause = strings.TrimSpace(cause); cause == "" && queue == "" {
			return
		}
		// The broker's word for a wait in a retry queue is copied along with the other headers.
		waited := NeverTried(death.Reason)
		switch {
		case queue == death.Queue:
			waited = waited && queue == ""
		case queue == death.Likely && queue != "":
			death.Queue, waited = queue, false
		case queue != "" && death.Queue != "" && !waited:
			death.Queue, death.AfterRejection = "", false // Two queues have failed it, and nothing says which was last.
		case queue != "":
			death.failedIn(queue)
		}
		if death.Format = Custom; cause != "" || waited {
			death.Reason = cause
		}
		return
	}
}

// Suggest names the headers, shared by all of some letters, that look like those of an application's own format.
// It reports false if none looks like an error.
func Suggest(letters []wire.Table) (found ErrorHeaders, ok bool) {
	if len(letters) == 0 {
		return found, false
	}
	for _, field := range letters[0] {
		name := strings.ToLower(field.Key)
		has := func(words ...string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
		}
		inAll := func(fits func(wire.Table) bool) bool {
			return !slices.ContainsFunc(letters, func(headers wire.Table) bool { return !fits(headers) })
		}
		isText := inAll(func(headers wire.Table) bool { return text(headers, field.Key) != "" })
		switch {
		case brokerReason(field) != "" || strings.HasSuffix(name, "*") || !inAll(func(headers wire.Table) bool { return headers.Has(field.Key) }):
		case has("queue") && !has("requeue", "queued") && isText:
			found.Queue = cmp.Or(found.Queue, field.Key)
		case has("retry", "retries", "attempt", "tries") && !has("max", "limit", "error", "reason"):
			found.Drop = append(found.Drop, field.Key)
		case has("error", "exception", "reason", "cause", "fail") && !has("count", "time", "date", "-at", "_at", "stack", "trace") && isText:
			// An error's text says more than its type or code.
			if found.Cause == "" || has("message", "msg") {
				found.Cause = field.Key
			}
		}
	}
	return found, found.Cause != ""
}
