package format

import "github.com/tracker/tracker/internal/wire"

// readRascal reads the table that Rascal adds when it republishes or forwards.
// The table stays on a message that is retried, so it may be older than x-death.
func readRascal(letter *Letter, death *Death) {
	readXDeath(letter, death)
	rascal, _ := letter.Properties.Headers.Get("rascal").Table()
	queue := text(rascal, "originalQueue")
	if queue == "" {
		return
	}
	if queue != death.Queue && (death.AfterRejection || death.Reason == ReasonDeliveryLimit) {
		// Two queues have failed it, and nothing says which was last.
		death.Queue, death.AfterRejection = "", false
		return
	}
	death.Queue = queue
	exchange, named := rascal.Get("originalExchange").Text()
	if key, keyed := rascal.Get("originalRoutingKey").Text(); named && keyed {
		death.Exchange, death.RoutingKey = exchange, key
	}
	failure, _ := rascal.Get("error").Table()
	if reason := labelled(text(failure, "code"), text(failure, "message")); reason != "" {
		death.Reason = reason
	}
}

func mendRascal(r *Replay) {
	rascal, _ := r.Properties.Headers.Get("rascal").Table()
	fresh := rascal.Without("recovery", "error")
	value, err := wire.TableValue(fresh)
	if err != nil || len(fresh) == len(rascal) {
		return
	}
	r.Properties.Headers = r.Properties.Headers.With("rascal", value)
	for _, key := range []string{"recovery", "error"} {
		if rascal.Has(key) {
			r.note("rascal."+key, brief(rascal.Get(key)), "", whyFramework)
		}
	}
}
