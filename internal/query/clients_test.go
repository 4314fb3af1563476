package query

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/testkit"
)

func TestATeamSeesItsClientsAndNoOtherTeamsCounts(t *testing.T) {
	seen := checkup.New()
	var connections []wiretap.Connection
	for _, name := range []string{"own", "idle", "both", "theirs"} {
		connections = append(connections, wiretap.Connection{Name: name, VHost: "/", Delivered: 7})
	}
	for _, use := range [][2]string{{"own", "pay.in"}, {"both", "pay.in"}, {"both", "ship.in"}, {"theirs", "ship.in"}} {
		seen.Delivered(&checkup.Delivery{Use: checkup.Use{VHost: "/", Client: use[0], Name: use[1]}, At: message.InstantOf(time.Now())})
	}
	seen.Topology.SubscribedAs(topology.Place{VHost: "/", Name: "pay.out"}, topology.Subscriber{Client: "idle"}, 1)

	r := Reader{Service: &Service{}, scope: team.Teams{{Name: "pay", Queues: testkit.Must(pattern.ParseList([]string{"pay.*"}))}}.Named([]string{"pay"})}
	r.parts.Checkup, r.parts.Connections = seen, func() []wiretap.Connection { return connections }
	clients, _ := r.Clients()
	var got []string
	for _, c := range clients {
		got = append(got, fmt.Sprint(c.Name, " ", c.Delivered, c.Shared))
	}
	if want := []string{"own 7 false", "idle 7 false", "both 0 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
