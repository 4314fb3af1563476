package api

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/labstack/echo/v4"
	"go.yaml.in/yaml/v3"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/environment"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/web/route"
)

type specNode struct {
	Ref        string `yaml:"$ref"`
	Name, In   string
	Enum       []string
	Properties map[string]specNode
	AllOf      []specNode `yaml:"allOf"`
}

type spec struct {
	Paths map[string]map[string]struct {
		Least      string `yaml:"x-least-role"`
		Parameters []specNode
	}
	Components struct{ Parameters, Schemas map[string]specNode }
}

func readSpec(t *testing.T) (s spec) {
	if err := yaml.Unmarshal(description, &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *spec) members(schema specNode) []string {
	if name, isRef := strings.CutPrefix(schema.Ref, "#/components/schemas/"); isRef {
		schema = s.Components.Schemas[name]
	}
	names := slices.Collect(maps.Keys(schema.Properties))
	for _, part := range schema.AllOf {
		names = append(names, s.members(part)...)
	}
	return slices.Sorted(slices.Values(names))
}

func (s *spec) queryNames(parameters []specNode) (names []string) {
	for _, p := range parameters {
		if name, isRef := strings.CutPrefix(p.Ref, "#/components/parameters/"); isRef {
			p = s.Components.Parameters[name]
		}
		if p.Name == "filter" {
			names = append(names, s.members(s.Components.Schemas["Filter"])...)
		} else if p.In == "query" {
			names = append(names, p.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// acceptedNames asks a handler itself, which lists its parameters when it refuses one.
func acceptedNames(t *testing.T, row route.Route) []string {
	r := httptest.NewRequestWithContext(t.Context(), row.Method, "/?misspelt=1", http.NoBody)
	err := row.Handle(echo.New().NewContext(r, httptest.NewRecorder()))
	if err == nil || !strings.Contains(err.Error(), `"misspelt" is not a known parameter`) {
		t.Fatalf("%s %s gave %v for an unknown parameter", row.Method, row.Path, err)
	}
	if _, names, some := strings.Cut(err.Error(), "; use "); some {
		return slices.Sorted(strings.SplitSeq(names, ", "))
	}
	return nil
}

func TestDescriptionHasEveryRouteRoleAndParameter(t *testing.T) {
	s := readSpec(t)
	described, served := map[string]string{}, map[string]string{}
	for path, methods := range s.Paths {
		for method, operation := range methods {
			key := strings.ToUpper(method) + " " + Root + strings.Replace(path, "{id}", ":id", 1)
			described[key] = fmt.Sprint(operation.Least, s.queryNames(operation.Parameters))
		}
	}
	for _, row := range New(nil, "").Routes() {
		least := actor.Viewer
		if row.Act != "" {
			least = row.Act.Least()
		}
		served[row.Method+" "+row.Path] = fmt.Sprint(string(least), acceptedNames(t, row))
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Error("-served +described:", diff)
	}
}

func jsonMembers(t reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestDescriptionHasEveryField(t *testing.T) {
	s := readSpec(t)
	types := map[string]any{
		"Failure": Failure{}, "Messages": Messages{}, "Message": Message{}, "Leg": Leg{}, "Timeline": timeline{}, "Event": event[string]{},
		"Flow": flow{}, "FlowStep": flowStep{}, "FlowJoin": flowJoin{}, "UnindexedKey": unindexedKey{},
		"Groups": Groups{}, "Group": Group{}, "Stats": figures{}, "Point": stats.Point{}, "Figures": stats.Figures{}, "Latency": stats.Latency{},
		"Body": body{}, "PublishRequest": publishRequest{}, "Outgoing": outgoing{}, "Published": published{},
		"ErrorReport": errorReport{}, "ReportResult": reportResult{}, "Terms": Terms{}, "Selection": Selection{},
		"ReplayRequest": ReplayRequest{}, "Edit": edit{}, "Jobs": Jobs{}, "Job": Job{}, "Preview": Preview{},
		"Destination": Destination{}, "Change": Change{}, "LikelyQueue": LikelyQueue{}, "Imported": Imported{},
		"Captures": captures{}, "Capture": captureStatus{}, "Candidates": candidates{}, "Candidate": candidate{},
		"Status": status{}, "Node": node{}, "BrokerStatus": brokerStatus{}, "Gap": gap{}, "Connections": connections{}, "Connection": connection{},
		"Stuck": stuckReport{}, "StuckGroup": stuckGroup{}, "StuckLeg": stuckLeg{}, "Unjudged": unjudgedQueue{}, "CopyRequest": copyRequest{},
		"Checkup": checkupReport{}, "GradedRoute": gradedRoute{}, "Finding": finding{}, "Alerts": alerts{}, "Alert": alertState{}, "Notification": notification{},
		"FixedFinding": fixedFinding{}, "Health": healthOf{}, "Queues": queues{}, "Queue": queue{}, "Holder": holder{}, "FiringAlert": firingAlert{},
		"Users": users{}, "User": user{}, "Tokens": tokens{}, "Token": token{}, "Holding": holding{}, "HolderName": holderName{}, "NamedHolding": namedHolding{},
		"NewUser": newUser{}, "PasswordReset": passwordReset{}, "PasswordChange": passwordChange{}, "NewToken": newToken{},
		"Summary": environment.Summary{}, "Environments": Environments{}, "Environment": Environment{},
		"Approval": Approval{}, "Review": Review{}, "RequestedEdit": RequestedEdit{}, "EditText": EditText{}, "ApproveRequest": ApproveRequest{},
		"ReasonRequest": ReasonRequest{}, "RetryRules": RetryRules{}, "RetryRule": RetryRule{}, "Retry": Retry{},
		"Silences": Silences{}, "Silence": Silence{}, "SilenceRequest": SilenceRequest{}, "EndSilenceRequest": EndSilenceRequest{},
		"ErasureRequest": ErasureRequest{}, "ErasurePreview": ErasurePreview{}, "QueueErasure": QueueErasure{}, "Receipt": Receipt{}, "Left": Left{}, "LeftMessage": LeftMessage{},
		"EraseRequest": EraseRequest{}, "NoteRequest": NoteRequest{}, "GroupNote": GroupNote{}, "QueueName": QueueName{}, "StartRequest": StartRequest{}, "StopRequest": StopRequest{}, "HandBackRequest": handBackRequest{},
	}
	served := map[string][]string{"Filter": slices.Sorted(slices.Values(query.FilterNames()))}
	for name, value := range types {
		served[name] = jsonMembers(reflect.TypeOf(value))
	}
	described := map[string][]string{}
	for name, schema := range s.Components.Schemas {
		if members := s.members(schema); len(members) > 0 {
			described[name] = members
		}
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Error("-served +described:", diff)
	}
}

func TestDescriptionHasEveryName(t *testing.T) {
	s := readSpec(t)
	for name, want := range map[string]string{
		"State": fmt.Sprintf("%v", message.States()), "Kind": fmt.Sprintf("%v", message.Kinds()), "Via": fmt.Sprint(viaNames()),
		"Action": fmt.Sprint(append([]ledger.Verb{query.AllActions}, ledger.Verbs()...)),
	} {
		if got := fmt.Sprint(s.Components.Schemas[name].Enum); got != want {
			t.Errorf("%s is described as %s, and is %s", name, got, want)
		}
	}
}
