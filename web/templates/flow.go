package templates

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

const (
	// maxFlowLanes counts the broker's. Later services share the last lane, and every step names its own.
	maxFlowLanes = 8
	brokerLane   = 1
	// MaxFlowSteps bounds a page. Failures are the last to be left out.
	MaxFlowSteps = 500
)

// FlowView is a flow as a sequence diagram.
type FlowView struct {
	*query.Flow
	Query url.Values
	Steps []FlowStep
	// Hidden counts the steps that there was no room for.
	Hidden int
	lanes  []flowLane
}

// FlowStep is one arrow.
type FlowStep struct {
	query.Step
	// Now is set if the step's queue, or its publish, has failed or been killed.
	Now  *LegView
	lane int
}

type flowLane struct {
	name   string
	failed bool
}

// FlowPath leads to the flow of a key or of a message.
func FlowPath(param, value string) string { return Path("/flow", url.Values{param: {value}}) }

// NewFlowView puts the first service on the left, then the broker, and then the others as they come in.
func NewFlowView(flow *query.Flow, params url.Values) *FlowView {
	v, steps := &FlowView{Flow: flow, Query: params}, flow.Steps()
	for i := len(steps) - 1; i >= 0 && len(steps) > MaxFlowSteps; i-- {
		if !steps[i].Failed() {
			steps, v.Hidden = slices.Delete(steps, i, i+1), v.Hidden+1
		}
	}
	v.Hidden += max(len(steps)-MaxFlowSteps, 0)
	laneOf := map[string]int{}
	for _, step := range steps[:min(len(steps), MaxFlowSteps)] {
		lane, known := laneOf[step.Service]
		if !known {
			lane = min(len(v.lanes), maxFlowLanes-1)
			if laneOf[step.Service] = lane; lane < len(v.lanes) {
				v.lanes[lane].name = Count(len(laneOf)-lane+1, "other service")
			} else if v.lanes = append(v.lanes, flowLane{name: line(step.Service)}); len(v.lanes) == brokerLane {
				v.lanes = append(v.lanes, flowLane{name: "RabbitMQ"})
			}
		}
		v.lanes[lane].failed = v.lanes[lane].failed || step.Leg != nil && step.Failed()
		v.Steps = append(v.Steps, FlowStep{Step: step, lane: lane})
	}
	return v
}

// FlowTitle names what was asked for.
func FlowTitle(flow *query.Flow) string {
	if flow.Start != nil {
		return "Flow of " + Name(flow.Start)
	}
	return "Flow of " + line(flow.Key.Name+" "+flow.Key.Value)
}

// states counts the messages by state, worst first.
func (v *FlowView) states() (states []message.State, counts map[message.State]int) {
	counts = map[message.State]int{}
	for _, item := range v.Items {
		counts[item.Summary.State()]++
	}
	states = slices.DeleteFunc(message.States(), func(state message.State) bool { return counts[state] == 0 })
	slices.Reverse(states)
	return states, counts
}

// span is the time from the first step to the last thing that happened.
func (v *FlowView) span() string {
	var last message.Instant
	for i := range v.Steps {
		last = max(last, v.Steps[i].Ended)
	}
	return duration(last.Sub(v.Steps[0].At))
}

// failures are the steps that need a person, or soon may.
func (v *FlowView) failures() (failed []*FlowStep) {
	for i := range v.Steps {
		if s := &v.Steps[i]; s.Leg != nil && s.Failed() {
			failed = append(failed, s)
		}
	}
	return failed
}

func (s *FlowStep) id() string {
	return "step-" + fingerprint(s.Item.ID.String(), s.Queue, string(s.Kind), instant(s.At))
}

// classes place the arrow, since the pages allow no inline style.
func (s *FlowStep) classes() string {
	rightwards := (s.lane > brokerLane) == (s.Kind == query.StepDelivery)
	return fmt.Sprintf("%s from-%d to-%d %s %s%s", s.Kind, min(s.lane, brokerLane), max(s.lane, brokerLane),
		when(rightwards, "rightwards", "leftwards"), s.tone(), when(s.Tries == 0, " inferred", ""))
}

func (s *FlowStep) tone() Tone {
	switch {
	case s.Failed() || s.Kind == query.StepDelivery:
		return stateLook(s.State).tone
	case s.Kind == query.StepReplay:
		return Other
	}
	return when(s.State == message.StateConfirmed, Info, stateLook(s.State).tone)
}

// subject is what the message is, in a word or two.
func (s *FlowStep) subject() string {
	return cmp.Or(line(s.Item.Type), line(s.Item.RoutingKey), Name(s.Item))
}

// spoken says in words what the arrow's ends show.
func (s *FlowStep) spoken() string {
	switch s.Kind {
	case query.StepPublish:
		return line(s.Service) + " published "
	case query.StepReplay:
		return "Replayed "
	default:
		return line(s.Service) + " was given "
	}
}

// details is the line under a step's subject.
func (s *FlowStep) details(v *FlowView) string {
	var parts []string
	add := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	delivery := s.Kind == query.StepDelivery
	add(s.Kind == query.StepPublish, "to "+line(s.Item.ExchangeName()))
	add(delivery, "from "+line(s.Queue))
	add(s.Kind == query.StepReplay, "replayed by "+line(s.Actor)+when(s.Queue == "", "", " to "+line(s.Queue)))
	add(s.lane == maxFlowLanes-1 && v.lanes[s.lane].name != line(s.Service), line(s.Service))
	add(Name(s.Item) != s.subject() && (!delivery || !v.showsPublish(s.Item)), Name(s.Item))
	add(delivery && s.Tries == 0, "delivery not seen")
	add(delivery && s.Tries > 0 && s.Ended > s.At, "took "+duration(s.Ended.Sub(s.At)))
	add(!delivery && s.Leg != nil && (s.State == message.StateConfirmed || s.State == message.StateUnconfirmed), "no delivery seen")
	return strings.Join(parts, " · ")
}

func (v *FlowView) showsPublish(item *query.Item) bool {
	return slices.ContainsFunc(v.Steps, func(s FlowStep) bool { return s.Item == item && s.Kind == query.StepPublish })
}

// showsState leaves the badge off a publish that went as it should.
func (s *FlowStep) showsState() bool {
	return s.Kind == query.StepDelivery || s.Leg != nil || s.State != message.StateConfirmed
}

// sequel says why a step's error needs nobody, if it does not.
func (s *FlowStep) sequel() string {
	switch {
	case s.Leg == nil && s.Failed():
		return "Replayed since. Its error was: "
	case s.State == message.StateKilled:
		return "Killed after: "
	case s.State == message.StateUnrouted:
		return ""
	}
	return "An earlier try failed: "
}

func joinName(j query.Join) string { return line(j.By + " " + j.Value) }
