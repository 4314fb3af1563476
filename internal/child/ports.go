package child

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePorts picks from below the range that kernels hand to outgoing
// connections, so that none is taken while a server boots or lies killed.
func FreePorts(ctx context.Context, needed int) ([]int, error) {
	const lowest, highest = 10000, 25000
	var config net.ListenConfig
	var free []int
	for range 1000 {
		port := lowest + rand.IntN(highest-lowest)
		listener, err := config.Listen(ctx, "tcp", Loopback(port))
		if err != nil {
			continue
		}
		defer listener.Close() // Held to the end, so that no port is picked twice.
		if free = append(free, port); len(free) == needed {
			return free, nil
		}
	}
	return nil, errors.Join(errors.New("found no free ports on 127.0.0.1"), ctx.Err())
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
