package web

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/refusal"
)

// proxies are the networks whose forwarded headers are believed. Any other caller could have made them up.
type proxies []netip.Prefix

func parseProxies(names []string) (proxies, error) {
	var networks proxies
	for _, name := range names {
		network, err := netip.ParsePrefix(strings.TrimSpace(name))
		if address, notOne := netip.ParseAddr(strings.TrimSpace(name)); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, refusal.BadField("trusted-proxy", "the trusted proxy %q must be an IP address or a network, such as 10.0.0.5 or 10.0.0.0/24", name)
		} else if network.Bits() == 0 {
			return nil, refusal.BadField("trusted-proxy", "the trusted proxy %q is every address, so any caller could pose as any other; name the proxy's own", name)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (p proxies) trust(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(address) })
}

// client is the caller's address. Each proxy adds its caller to the end of X-Forwarded-For,
// so it is the last one there that is not itself a trusted proxy.
func (p proxies) client(r *http.Request) string {
	client := parseHop(r.RemoteAddr)
	if !client.IsValid() {
		return r.RemoteAddr
	}
	for hops := strings.Join(r.Header.Values("X-Forwarded-For"), ","); p.trust(client); {
		comma := strings.LastIndexByte(hops, ',')
		hop := parseHop(hops[comma+1:])
		if !hop.IsValid() {
			break
		}
		client, hops = hop, hops[:max(comma, 0)]
	}
	return client.String()
}

func (p proxies) endedHTTPS(r *http.Request) bool {
	first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	return p.trust(parseHop(r.RemoteAddr)) && strings.EqualFold(strings.TrimSpace(first), "https")
}

// parseHop reads an address with or without a port. It is not valid if the text is neither.
func parseHop(text string) netip.Addr {
	address, _ := netip.ParseAddr(strings.TrimSpace(text))
	if withPort, err := netip.ParseAddrPort(strings.TrimSpace(text)); err == nil {
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}
