package wiretap

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/wire"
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

// check takes a login, which is zero if it could not be read.
func (g guard) check(login wire.Login) error {
	switch {
	case !g.active():
		return nil
	case login.Mechanism == "EXTERNAL":
		return errors.New("EXTERNAL cannot pass the wire tap, because the broker would see Tracker's certificate")
	case login.Mechanism == "":
		return errUnreadableLogin
	case len(g.loopbackUsers) == 0:
		return nil
	case !login.Named:
		// ANONYMOUS, for one, means guest.
		return errUnreadableLogin
	case slices.ContainsFunc(g.loopbackUsers, func(name string) bool { return strings.EqualFold(name, login.User) }):
		return fmt.Errorf("user '%s' can only connect via localhost", login.User)
	}
	return nil
}
