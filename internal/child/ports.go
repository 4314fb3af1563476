package child

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports are TCP ports on 127.0.0.1 that stay free while their server boots or lies killed. They are below the
// range that kernels hand to outgoing connections, and no other Ports, in any process, has one of them.
type Ports struct {
	Numbers []int
	// claims are UDP sockets of the same numbers, which leave the TCP ports to the server.
	claims []net.PacketConn
}

// ReservePorts picks ports, and keeps them until Release.
func ReservePorts(ctx context.Context, needed int) (Ports, error) {
	const lowest, highest = 10000, 25000
	var config net.ListenConfig
	var ports Ports
	for range 1000 {
		port := lowest + rand.IntN(highest-lowest)
		claim, err := config.ListenPacket(ctx, "udp", Loopback(port))
		if err != nil {
			continue
		}
		if listener, err := config.Listen(ctx, "tcp", Loopback(port)); err != nil || listener.Close() != nil {
			_ = claim.Close()
			continue
		}
		if ports.Numbers, ports.claims = append(ports.Numbers, port), append(ports.claims, claim); len(ports.Numbers) == needed {
			return ports, nil
		}
	}
	ports.Release()
	return Ports{}, errors.Join(errors.New("found no free ports on 127.0.0.1"), ctx.Err())
}

// Release lets others pick the ports. It is safe to call twice.
func (p Ports) Release() {
	for _, claim := range p.claims {
		_ = claim.Close()
	}
}

// Loopback is a port's address on 127.0.0.1.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Listening reports whether a loopback port takes connections.
func Listening(ctx context.Context, port int) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", Loopback(port))
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
