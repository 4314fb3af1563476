package main

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/config"
)

type tapFlags struct {
	Tap             string   `group:"Wire tap" placeholder:"ADDRESS" help:"Where the wire tap listens, such as 127.0.0.1:5673. It is off without this."`
	TapCert         string   `group:"Wire tap" placeholder:"FILE" help:"A PEM certificate. Clients must then use amqps."`
	TapKey          string   `group:"Wire tap" placeholder:"FILE" help:"The certificate's key."`
	TapClientCA     string   `group:"Wire tap" placeholder:"FILE" name:"tap-client-ca" help:"PEM authorities, one of which must have signed each client's certificate."`
	TapBodyLimit    size     `group:"Wire tap" placeholder:"SIZE" help:"The largest body that is stored (default: 16MiB). A larger one is tracked, and cannot be replayed."`
	TapGrace        span     `group:"Wire tap" placeholder:"TIME" help:"How long a rejected message has to come back before it is dead (default: 15m)."`
	TapStopLimit    span     `group:"Wire tap" placeholder:"TIME" help:"How long clients get to answer their deliveries when the server stops (default: 20s)."`
	TapLoopbackUser []string `group:"Wire tap" placeholder:"NAME" sep:"none" help:"A user whom remote clients may not log in as (default: guest), or none. May be repeated."`
}

func (f *tapFlags) tapConfig(log *slog.Logger) (config.Tap, error) {
	tap := config.Tap{
		Address: f.Tap, BodyLimit: int(min(f.TapBodyLimit, math.MaxInt32)), Grace: time.Duration(f.TapGrace),
		LoopbackUsers: loopbackUsers(f.TapLoopbackUser), StopLimit: time.Duration(f.TapStopLimit),
	}
	switch {
	case f.Tap == "" && !reflect.ValueOf(*f).IsZero():
		return tap, errors.New("a --tap-… flag is set, but the wire tap is off; give its address with --tap")
	case f.TapCert == "" && f.TapKey == "" && f.TapClientCA == "":
		return tap, nil
	case f.TapCert == "" || f.TapKey == "":
		return tap, errors.New("TLS on the wire tap needs both --tap-cert and --tap-key")
	}
	var err error
	if tap.TLS, err = serverTLS("tap", f.TapCert, f.TapKey, log); err == nil && f.TapClientCA != "" {
		tap.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		tap.TLS.ClientCAs, err = readAuthorities("--tap-client-ca", f.TapClientCA)
	}
	return tap, err
}

// loopbackUsers is nil, the default, for a blank: a variable that a template left empty must not switch a guard off.
func loopbackUsers(given []string) []string {
	names := slices.Clone(given)
	// A comma may be part of a name, or divide a variable's names. Both readings are guarded.
	for _, name := range given {
		if strings.Contains(name, ",") {
			names = append(names, strings.Split(name, ",")...)
		}
	}
	switch names = slices.DeleteFunc(trimmed(names), func(name string) bool { return strings.Trim(name, ", ") == "" }); {
	case len(names) == 0:
		return nil
	case slices.Equal(names, []string{"none"}):
		return []string{}
	}
	return names
}
