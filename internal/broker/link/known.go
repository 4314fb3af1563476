package link

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// HasAddress reports whether a host and port are those of a node that the dialer uses. A loopback
// address means another machine to each reader, so it counts only if it is as the broker itself sees it.
func (d *Dialer) HasAddress(hostPort string, asBrokerSees bool) bool {
	host, port, _ := net.SplitHostPort(hostPort) // Anything else matches no node.
	return slices.ContainsFunc(d.addresses, func(a address) bool {
		if isLoopback(host) {
			return asBrokerSees && isLoopback(a.uri.Host) && strconv.Itoa(a.uri.Port) == port
		}
		return strings.EqualFold(a.uri.Host, host) && strconv.Itoa(a.uri.Port) == port
	})
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
