package format

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/wire"
)

const (
	shovelHeader     = "x-shovelled"
	federationHeader = "x-received-from"
)

// Relay says that a shovel or federation has moved a letter since it failed, or may have. The queue that the letter
// names is then not one of this vhost's.
type Relay struct {
	// VHost is the one that it failed in, or "" if its headers leave that open.
	VHost string
	// SameBroker reports that it was taken from, and brought to, one broker. If not, Address is where it was taken from.
	SameBroker bool
	Address    string
	// AddressIsOurs reports that Address is as the receiving broker sees it, so that localhost is that broker's machine.
	AddressIsOurs bool
}

// hop is one entry of either header.
type hop struct {
	from, to                     string // URIs
	fromQueue, toQueue, exchange string
}

// readRelay returns nil for a letter that has not been moved, or was moved only on its way to the queue that it failed in.
func readRelay(letter *Letter, death *Death) *Relay {
	var moves []hop
	for _, header := range []string{shovelHeader, federationHeader} {
		entries, _ := letter.Properties.Headers.Get(header).Array()
		for _, value := range entries { // Newest first.
			entry, _ := value.Table()
			h := hop{text(entry, "src-uri"), text(entry, "dest-uri"), text(entry, "src-queue"), text(entry, "dest-queue"), text(entry, "dest-exchange")}
			if header == federationHeader {
				h = hop{from: text(entry, "uri"), to: "amqp://", toQueue: text(entry, "queue"), exchange: text(entry, "exchange")}
			}
			if h.precededFailure(letter, death) {
				break
			}
			moves = append(moves, h)
			letter = &Letter{Source: cmp.Or(h.fromQueue, h.toQueue), Exchange: h.exchange, Properties: letter.Properties}
		}
	}
	if len(moves) == 0 {
		return nil
	}
	h := moves[0]
	from, fromErr := url.Parse(h.from)
	to, toErr := url.Parse(h.to)
	if len(moves) > 1 || h.from == "" || h.to == "" || fromErr != nil || toErr != nil || h.toQueue+h.exchange == "" {
		return &Relay{}
	}
	port := map[bool]string{false: "5672", true: "5671"}[from.Scheme == "amqps"]
	return &Relay{
		VHost: cmp.Or(strings.TrimPrefix(from.Path, "/"), "/"), SameBroker: from.Host == to.Host,
		Address: net.JoinHostPort(from.Hostname(), cmp.Or(from.Port(), port)), AddressIsOurs: to.Host == "",
	}
}

// precededFailure reports whether the hop led to the failure, rather than from it to the letter's queue.
func (h *hop) precededFailure(letter *Letter, death *Death) bool {
	failed := cmp.Or(death.Queue, death.Likely)
	entries, _ := letter.Properties.Headers.Get(deathHeader).Array()
	// A dead-letter queue that it was moved to may have passed it on since.
	passedOn := func(key, value string) bool {
		return slices.ContainsFunc(entries, func(v wire.Value) bool {
			entry, _ := v.Table()
			return text(entry, key) == value && text(entry, "queue") != failed
		})
	}
	switch {
	case h.toQueue != "":
		return h.toQueue == failed || h.toQueue != letter.Source && !passedOn("queue", h.toQueue)
	case h.exchange != "":
		return h.exchange == death.Exchange && h.exchange != letter.Exchange || h.exchange != letter.Exchange && !passedOn("exchange", h.exchange)
	}
	return h.fromQueue == failed // It kept its own route.
}
