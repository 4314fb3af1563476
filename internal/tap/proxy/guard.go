package proxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// guard refuses the logins that would work only because they come from the tap.
type guard struct {
	// loopbackUsers is set when a remote client reaches the broker from a loopback address.
	loopbackUsers []string
	// certified is set when the broker has been shown Tracker's certificate.
	certified bool
}

func (g guard) active() bool { return g.certified || len(g.loopbackUsers) > 0 }

var errUnreadableLogin = errors.New("the wire tap cannot tell who is logging in; use PLAIN or AMQPLAIN")

// check takes a login's mechanism and its user, which is empty if unknown.
func (g guard) check(mechanism, user string) error {
	switch {
	case !g.active():
		return nil
	case mechanism == "EXTERNAL":
		return errors.New("EXTERNAL cannot pass the wire tap, because the broker would see Tracker's certificate")
	case mechanism == "":
		return errUnreadableLogin
	case len(g.loopbackUsers) == 0:
		return nil
	case user == "":
		// ANONYMOUS, for one, means guest.
		return errUnreadableLogin
	case slices.ContainsFunc(g.loopbackUsers, func(name string) bool { return strings.EqualFold(name, user) }):
		return fmt.Errorf("user '%s' can only connect via localhost", user)
	}
	return nil
}
