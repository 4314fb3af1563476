package api

import (
	"time"
)

// status is what the probes leave out: whether Tracker can do its work.
type status struct {
	Name string `json:"name"`
	healthOf
	// LedgerFailure is empty while the ledger can write.
	LedgerFailure string `json:"ledger_failure"`
	// LedgerDamage and LedgerOverrun are empty while all is well, and FailuresRemoved unless that happened in the last hour.
	LedgerDamage    string         `json:"ledger_damage"`
	DamagedMessages int            `json:"damaged_messages"`
	Damage          []string       `json:"damage"`
	LedgerOverrun   string         `json:"ledger_overrun"`
	FailuresRemoved string         `json:"failures_removed"`
	Brokers         []brokerStatus `json:"brokers"`
	Gaps            []gap          `json:"gaps"`
	Nodes           []node         `json:"nodes"`
}

// node is one of the Trackers that share the ledger.
type node struct {
	Name     string    `json:"name"`
	Leader   bool      `json:"leader"`
	Self     bool      `json:"self"`
	Version  string    `json:"version"`
	Since    time.Time `json:"since"`
	ReadOnly bool      `json:"read_only"`
	Stopping bool      `json:"stopping"`
	Warnings []string  `json:"warnings"`
}

type brokerStatus struct {
	VHost     string    `json:"vhost"`
	Connected bool      `json:"connected"`
	Address   string    `json:"address,omitzero"`
	Blocked   bool      `json:"blocked"`
	Reason    string    `json:"reason,omitzero"`
	Since     time.Time `json:"since,omitzero"`
}

type gap struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Reason  string    `json:"reason"`
	Dropped int       `json:"dropped"`
}

func (a *API) getStatus(c call) error {
	_, filter, err := readConditions(c, "since")
	if err != nil {
		return err
	}
	gaps, err := c.read.Gaps(c.ctx, filter.Since)
	if err != nil {
		return err
	}
	health, err := c.read.LedgerHealth(c.ctx)
	if err != nil {
		return err
	}
	shown := status{Name: a.name, healthOf: shownHealth(c.read.Health(c.ctx).Verdict()), DamagedMessages: health.Damage.Messages}
	for _, damage := range health.Damage.Listed {
		shown.LedgerDamage, shown.Damage = health.Damage.String(), append(shown.Damage, damage.Detail)
	}
	if health.Overrun != nil {
		shown.LedgerOverrun = health.Overrun.String()
	}
	if health.Removal != nil {
		shown.FailuresRemoved = health.Removal.Detail
	}
	if failure := c.read.LedgerFailure(); failure != nil {
		shown.LedgerFailure = failure.Error()
	}
	for _, s := range c.read.Brokers() {
		shown.Brokers = append(shown.Brokers, brokerStatus{s.VHost, s.Connected, s.Address, s.Blocked, s.Reason, s.Since.UTC()})
	}
	for _, n := range c.read.Nodes() {
		shown.Nodes = append(shown.Nodes, node{n.Name, n.Leader, n.Self, n.Version, n.Started.Time(), n.ReadOnly, n.Stopping, n.Warnings()})
	}
	for _, g := range gaps {
		shown.Gaps = append(shown.Gaps, gap{g.From.Time(), g.To.Time(), g.Reason, g.Dropped})
	}
	return answer(c, shown)
}

type connections struct {
	Connections []connection `json:"connections"`
}

// connection is a client of the wire tap.
type connection struct {
	Name      string    `json:"name"`
	Product   string    `json:"product"`
	User      string    `json:"user"`
	VHost     string    `json:"vhost"`
	Address   string    `json:"address"`
	Broker    string    `json:"broker"`
	Node      string    `json:"node,omitzero"`
	Since     time.Time `json:"since"`
	TLS       bool      `json:"tls"`
	Untracked string    `json:"untracked,omitzero"`
	Blocked   string    `json:"blocked,omitzero"`
	Published *int64    `json:"published"`
	Delivered *int64    `json:"delivered"`
	Unacked   *int64    `json:"unacked"`
}

func (a *API) listConnections(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	var list connections
	clients, _ := c.read.Clients()
	for _, client := range clients {
		shown := connection{
			Name: client.Name, Product: client.Product, User: client.User, VHost: client.VHost, Address: client.Address,
			Broker: client.Broker, Node: client.Node, Since: client.Since.UTC(), TLS: client.TLS, Untracked: client.Untracked, Blocked: client.Blocked,
		}
		if !client.Shared {
			shown.Published, shown.Delivered, shown.Unacked = &client.Published, &client.Delivered, &client.Unacked
		}
		list.Connections = append(list.Connections, shown)
	}
	return answer(c, list)
}
