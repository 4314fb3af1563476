package alert

// This file makes one notification, for each receiver, of the changes that an alert has had at about the same time.

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
)

const (
	// Kept is how many notifications are remembered. Those still to be sent are the last to go.
	Kept = 200
	// keptChanges is how many of its changes a notification keeps once it is done with.
	keptChanges = 10
)

// Status is what a notification reports.
type Status string

// The statuses.
const (
	Firing   Status = "firing"
	Resolved Status = "resolved"
	Test     Status = "test"
	// Announced is the status of an Event.
	Announced Status = "event"
)

// Notification is a change in one alert, in one or more places. Of users' text it holds only the names of those.
type Notification struct {
	ID     string
	Status Status
	Alert  Name
	// Level, Value, Threshold and Since are those of the worst change.
	Level         Level
	Summary, Path string
	Queues        []string
	Value         *float64
	Threshold     float64
	Unit          Unit
	At, Since     message.Instant
	// Changes are worst first, and More counts those that have been dropped since it was sent.
	Changes []Change `json:",omitempty"`
	More    int      `json:",omitempty"`

	// Receiver is the name of its webhook.
	Receiver string `json:",omitempty"`
	Delivery Delivery
	Tries    int
	// Failure is why the last try failed.
	Failure string
}

// Change is an alert's news in one place.
type Change struct {
	Place topology.Destination
	// Level is the worst that it has reached since it fired.
	Level     Level
	Summary   string
	Value     *float64
	Threshold float64
	Since     message.Instant
	// Incident names the alerts that were first notified together. Ends marks the resolving of the last of them.
	Incident string
	Ends     bool `json:",omitempty"`
}

type topic struct {
	name   Name
	status Status
}

// gather queues the notifications that are due. The lock must be held.
func (s *Service) gather(now message.Instant) {
	news, due := map[topic][]*episode{}, map[topic]bool{}
	for _, e := range s.worstFirst() {
		t := topic{e.Name, Firing}
		switch {
		case e.Resolved && e.Told == "":
			delete(s.episodes, e.Key) // Nobody was told of it.
			continue
		case e.Resolved:
			t.status = Resolved
		case len(s.toTell(e)) == 0 || e.CalmSince != 0 && e.Told != "" || s.silenceOf(e.Key, now) != nil:
			continue
		}
		news[t] = append(news[t], e)
		due[t] = due[t] || e.Place == topology.Destination{} || s.passed(gatherChecks, e.ChangedAt, now) && s.passed(spacingChecks, s.lastQueued(t), now)
	}
	for _, status := range []Status{Firing, Resolved} {
		for _, rule := range s.options.Rules {
			if t := (topic{rule.Name, status}); due[t] {
				s.queue(t, news[t], now)
			}
		}
	}
}

// toTell names the receivers for which an episode has news. Whoever heard it fire hears it resolve, and one that is new to its place hears that it fires.
func (s *Service) toTell(e *episode) []string {
	if e.Resolved {
		return e.Receivers
	}
	return slices.DeleteFunc(s.receiverNames(e.Place), func(name string) bool { return e.ChangedAt == 0 && slices.Contains(e.Receivers, name) })
}

func (s *Service) lastQueued(t topic) message.Instant {
	for _, n := range slices.Backward(s.history) {
		if n.Alert == t.name && n.Status == t.status {
			return n.At
		}
	}
	return 0
}

func (s *Service) queue(t topic, episodes []*episode, now message.Instant) {
	incident := fmt.Sprint("tracker/", t.name, "/", rand.Text())
	changes := map[string][]Change{}
	for _, e := range episodes {
		receivers := s.toTell(e)
		e.Receivers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.Receivers, receivers))))
		if e.Incident, e.Told, e.ChangedAt = cmp.Or(e.Incident, incident), e.Peak, 0; e.value != nil {
			e.ToldValue = *e.value
		}
		if e.Resolved {
			delete(s.episodes, e.Key)
		}
		for _, receiver := range receivers {
			changes[receiver] = append(changes[receiver], s.change(e))
		}
	}
	s.post(changes, func(receiver string, changes []Change) Notification { return s.notification(t, receiver, changes, now) })
}

// post adds to the history a notification of each receiver's changes. The lock must be held.
func (s *Service) post(changes map[string][]Change, write func(receiver string, changes []Change) Notification) {
	for _, receiver := range slices.Sorted(maps.Keys(changes)) {
		n := write(receiver, changes[receiver])
		if s.receiver(&n) == nil {
			n.finish(NoWebhook)
		}
		s.history = append(s.history, n)
		if n.Status != Announced {
			s.options.Logger.Warn("an alert is "+string(n.Status), "alert", n.Alert, "summary", n.Summary, "queues", n.Queues)
		}
	}
	for len(s.history) > Kept {
		oldest := max(slices.IndexFunc(s.history, func(n Notification) bool { return n.Delivery != Waiting }), 0)
		s.history = slices.Delete(s.history, oldest, oldest+1)
	}
}

// receiverNames has one empty name if nobody is told, so that the history still shows what happened.
func (s *Service) receiverNames(place topology.Destination) (names []string) {
	for _, webhook := range s.options.Receivers(place) {
		names = append(names, webhook.Name)
	}
	if len(names) == 0 {
		return []string{""}
	}
	return names
}

func (s *Service) change(e *episode) Change {
	rule, figure, level := s.ruleOf(e), e.Figure, e.Level
	if e.Resolved {
		level = OK
	} else if e.CalmSince == 0 {
		figure = cmp.Or(e.now, figure)
	}
	return Change{Place: e.Place, Level: e.Peak, Summary: rule.summary(figure, level), Value: e.value, Threshold: rule.Threshold(e.Peak), Since: e.Since, Incident: e.Incident}
}

func (s *Service) notification(t topic, receiver string, changes []Change, now message.Instant) Notification {
	if t.status == Resolved {
		open := map[string]bool{}
		for _, e := range s.episodes {
			open[e.Incident] = open[e.Incident] || e.Name == t.name && slices.Contains(e.Receivers, receiver)
		}
		for i := range changes {
			changes[i].Ends = !open[changes[i].Incident]
		}
	}
	rule, worst := s.rule(t.name), changes[0]
	n := Notification{
		ID: rand.Text(), Status: t.status, Alert: t.name, Level: worst.Level, Summary: worst.Summary, Path: rule.Path, Value: worst.Value,
		Threshold: worst.Threshold, Unit: rule.Unit, At: now, Since: worst.Since, Changes: changes, Receiver: receiver, Delivery: Waiting,
		Queues: queuesAmong(changes, func(c Change) topology.Destination { return c.Place }),
	}
	if len(changes) > 1 {
		n.Summary += ", and in " + english.Plural(len(changes)-1, "more place", "")
	}
	return n
}

func (n *Notification) finish(delivery Delivery) {
	n.Delivery, n.More, n.Changes = delivery, max(len(n.Changes)-keptChanges, 0), slices.Clone(n.Changes[:min(len(n.Changes), keptChanges)])
}
