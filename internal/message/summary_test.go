package message_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/message"
)

type story struct{ name, steps, legs, compensations string }

func checkStories(t *testing.T, stories []story) {
	t.Helper()
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			m := timeline(t, s.steps)
			slices.Reverse(m.Events) // the order of arrival must not matter
			summary := m.Summary()
			if legs, compensations := describeLegs(summary), describeCompensations(summary); legs != s.legs || compensations != s.compensations {
				t.Errorf("%s\n got legs %q, compensations %q\nwant legs %q, compensations %q", s.steps, legs, compensations, s.legs, s.compensations)
			}
		})
	}
}

func TestHeldPublish(t *testing.T) {
	const lost = "accepted, sent, lost retry =timeout"
	checkStories(t, []story{
		{"accepted", "accepted", "pending held due", ""},
		{"sent", "accepted, sent", "pending held in-flight", ""},
		{"a confirm ends custody", "accepted, sent, acked", "confirmed", ""},
		{"nacked", "accepted, sent, nacked retry =full", "lost held retry =full", ""},
		{"a return wins over its ack", "accepted, sent, returned retry =NO_ROUTE, acked", "lost held retry =NO_ROUTE", ""},
		{"no answer", lost, "lost held retry =timeout", ""},
		{"re-send due", lost + ", resent", "retrying held due", "re-send queued"},
		{"re-send out", lost + ", resent, sent #2", "pending held in-flight", "re-send sent"},
		{"re-send confirmed", lost + ", resent, sent #2, acked #2", "confirmed", "re-send confirmed"},
		{"re-send unanswered", lost + ", resent, sent #2, lost #2 retry", "lost held retry =timeout", "re-send unknown"},
		{"second re-send confirmed", lost + ", resent, sent #2, nacked #2 retry, resent, sent #3, acked #3", "confirmed", "re-send failed, re-send confirmed"},
		{"schedule used up", lost + ", resent, sent #2, nacked #2 =full", "dead held =full", "re-send failed"},
		{"an outage uses no retry", "accepted, sent, lost interrupted", "lost held due", ""},
		{"a late confirm cancels the re-send", lost + ", acked", "confirmed", ""},
		{"a re-send that raced a late confirm changes nothing", lost + ", acked, resent, sent #2, nacked #2", "confirmed", ""},
		{"a late nack does not fail the next attempt", lost + ", resent, sent #2, nacked", "pending held in-flight", "re-send sent"},
		{"a delivery heals a lost publish", lost + ", delivered @q", "delivered @q", ""},
		{"a delivery overtakes the confirm", "accepted, sent, delivered @q, consumed @q, acked", "consumed @q", ""},
		{"a delivery makes silence harmless", "accepted, sent, delivered @q, lost retry", "delivered @q", ""},
		{"a delivery does not heal a nack", "accepted, sent, nacked retry =full, delivered @a, consumed @a", "lost held retry =full, consumed @a", ""},
		{"nor does one that overtook the nack", "accepted, sent, delivered @a, consumed @a, nacked retry =full", "lost held retry =full, consumed @a", ""},
		{"a re-send heals a partial nack", "accepted, sent, nacked retry, delivered @a, consumed @a, resent, sent #2, acked #2", "consumed @a", "re-send confirmed"},
	})
}

func TestObservedPublish(t *testing.T) {
	checkStories(t, []story{
		{"sent", "sent", "pending", ""},
		{"acked", "sent, acked", "confirmed", ""},
		{"nacked is dead at once", "sent, nacked =full", "dead =full", ""},
		{"returned is dead at once", "sent, returned =NO_ROUTE, acked", "dead =NO_ROUTE", ""},
		{"lost is dead at once", "sent, lost =closed", "dead =closed", ""},
		{"a delivery heals it", "sent, lost =closed, delivered @q, consumed @q", "consumed @q", ""},
		{"no answer asked for", "sent no-confirm", "unconfirmed", ""},
		{"unconfirmed, then seen", "sent no-confirm, delivered @q", "delivered @q", ""},
		{"not mandatory", "sent, returned unrouted =NO_ROUTE, acked", "unrouted =NO_ROUTE", ""},
		{"a delayed message is returned, yet consumed", "sent, returned unrouted, acked, delivered @q, consumed @q", "consumed @q", ""},
		{"a send that fell in a gap", "acked", "confirmed", ""},
		{"only a person re-sends it", "sent, nacked =full, resent", "dead =full", ""},
	})
}

func TestConsuming(t *testing.T) {
	const delivered = "sent, acked, delivered @q"
	checkStories(t, []story{
		{"delivered", delivered, "delivered @q", ""},
		{"consumed", delivered + ", consumed @q", "consumed @q", ""},
		{"first seen at delivery", "delivered @q, consumed @q", "consumed @q", ""},
		{"a delivery that fell in a gap", "sent, acked, consumed @q", "consumed @q", ""},
		{"requeued", delivered + ", requeued @q =boom", "confirmed @q", ""},
		{"success clears the reason", delivered + ", requeued @q =boom, redelivered @q, consumed @q", "consumed @q", ""},
		{"a skipped duplicate", delivered + ", consumed @q, delivered @q, skipped @q", "consumed @q", ""},
		{"two copies at once", delivered + ", delivered @q, consumed @q, skipped @q", "consumed @q", ""},
		{"a closing channel does not undo the other copy's success", delivered + ", delivered @q, consumed @q, requeued @q", "consumed @q", ""},
		{"rejected on the wire tap", delivered + ", rejected @q", "rejected @q", ""},
		{"back through a retry queue", delivered + ", rejected @q, delivered @q, consumed @q", "consumed @q", ""},
		{"rejected with nowhere to go", delivered + ", rejected @q final =dropped", "dead @q =dropped", ""},
		{"the grace period ends", delivered + ", rejected @q, rejected @q final =gone", "dead @q =gone", ""},
		{"a grace period that ends too late", delivered + ", rejected @q, delivered @q, consumed @q, rejected @q final", "consumed @q", ""},
		{"our consumer gives up", delivered + ", rejected @q final custody =boom", "dead @q held =boom", ""},
		{"its rejection never reached the broker", delivered + ", rejected @q final custody, redelivered @q, consumed @q", "consumed @q", ""},
		{"a skipped duplicate does not hide a death", delivered + ", delivered @q, rejected @q final custody =boom, skipped @q", "dead @q held =boom", ""},
		{"a report changes no state", delivered + ", rejected @q reported =boom", "delivered @q", ""},
		{"one leg for each queue", "sent, acked, delivered @a, delivered @b, consumed @a, rejected @b final =boom", "consumed @a, dead @b =boom", ""},
		{"another queue heals nothing", "delivered @a, rejected @a final =boom, delivered @b, consumed @b", "dead @a =boom, consumed @b", ""},
	})
}

func TestDeadLetters(t *testing.T) {
	const gaveUp = "delivered @q, rejected @q final custody =boom"
	const lateLetter = ", dead-lettered @q after-rejection =rejected"
	checkStories(t, []story{
		{"first seen at capture", "dead-lettered @q =expired", "dead @q held =expired", ""},
		{"a copy is not held", "dead-lettered @q copied =expired", "dead @q =expired", ""},
		{"it proves that the publish arrived", "accepted, sent, lost retry, dead-lettered @q =expired", "dead @q held =expired", ""},
		{"a rejection is dead once captured", "delivered @q, rejected @q" + lateLetter, "dead @q held =rejected", ""},
		{"the handler's error is kept", gaveUp + lateLetter, "dead @q held =boom", ""},
		{"so is a reported one", "delivered @q, rejected @q reported =boom, rejected @q" + lateLetter, "dead @q held =boom", ""},
		{"it beats the ack before it", "delivered @q, consumed @q, dead-lettered @q =NPE", "dead @q held =NPE", ""},
		{"it beats the ack after it", "delivered @q, dead-lettered @q =NPE, consumed @q", "dead @q held =NPE", ""},
		{"a later attempt heals it", "dead-lettered @q =NPE, delivered @q, consumed @q", "consumed @q", ""},
		{"late, after a kill", gaveUp + ", killed @q" + lateLetter, "killed @q =boom", ""},
		{"late, before the replay leaves", gaveUp + ", replayed @q" + lateLetter, "retrying @q held due", "replay queued"},
		{"one that may be the replay's own is taken as a death", gaveUp + ", replayed @q, sent @q, acked @q" + lateLetter, "dead @q held =rejected", "replay dead_again"},
		{"until the replay is delivered", gaveUp + ", replayed @q, sent @q, acked @q" + lateLetter + ", delivered @q, consumed @q", "consumed @q", "replay consumed"},
		{"late, after the replay worked", gaveUp + ", replayed @q, sent @q, acked @q, delivered @q, consumed @q" + lateLetter, "consumed @q", "replay consumed"},
	})
}

func TestReplay(t *testing.T) {
	const replayed = "dead-lettered @q =boom, replayed @q"
	const sent = replayed + ", sent @q"
	checkStories(t, []story{
		{"asked for", replayed, "retrying @q held due", "replay queued"},
		{"sent", sent, "pending @q held in-flight", "replay sent"},
		{"confirmed, not seen again", sent + ", acked @q", "confirmed @q", "replay confirmed"},
		{"consumed", sent + ", acked @q, delivered @q, consumed @q", "consumed @q", "replay consumed"},
		{"a delivery stands for a confirm that never comes", sent + ", delivered @q", "delivered @q", "replay confirmed"},
		{"and a death after it is held again", sent + ", delivered @q, dead-lettered @q =again, acked @q", "dead @q held =again", "replay dead_again"},
		{"consumed before its confirm", sent + ", delivered @q, consumed @q, acked @q", "consumed @q", "replay consumed"},
		{"dead again", sent + ", acked @q, dead-lettered @q =again", "dead @q held =again", "replay dead_again"},
		{"dead again before its confirm stays held", sent + ", dead-lettered @q =again, acked @q", "dead @q held =again", "replay dead_again"},
		{"a framework's ack is no success", sent + ", acked @q, delivered @q, consumed @q, dead-lettered @q =again", "dead @q held =again", "replay dead_again"},
		{"returned", sent + ", returned @q =NO_ROUTE, acked @q", "dead @q held =boom", "replay failed"},
		{"never answered", sent + ", lost @q =timeout", "dead @q held =boom", "replay unknown"},
		{"cut off and finished", sent + ", lost @q interrupted, resent @q, sent @q #2, acked @q #2", "confirmed @q", "replay confirmed twice"},
		{"twice", sent + ", acked @q, dead-lettered @q, replayed @q, sent @q #2, acked @q #2", "confirmed @q", "replay dead_again, replay confirmed"},
		{"an earlier replay's late confirm", sent + ", lost @q, replayed @q, acked @q", "retrying @q held due", "replay unknown, replay queued"},
		{"a subscriber that succeeded is left alone", "delivered @a, consumed @a, " + sent + ", acked @q", "consumed @a, confirmed @q", "replay confirmed"},
		{"another copy of a stuck message", "delivered @q, replayed @q, consumed @q, sent @q, acked @q", "confirmed @q", "replay confirmed"},
		{"a failed publish", "sent, returned, acked, replayed, sent #2, acked #2", "confirmed", "replay confirmed"},
	})
}

func TestKillAndRestore(t *testing.T) {
	checkStories(t, []story{
		{"a kill ends custody", "dead-lettered @q =boom, killed @q", "killed @q =boom", ""},
		{"a restore brings it back", "dead-lettered @q =boom, killed @q, restored @q", "dead @q held =boom", ""},
		{"a second kill changes nothing", "dead-lettered @q =boom, killed @q, killed @q, restored @q", "dead @q held =boom", ""},
		{"re-sends stop", "accepted, sent, nacked retry =full, killed, resent", "killed =full", ""},
		{"and resume", "accepted, sent, nacked retry =full, killed, restored", "lost held retry =full", ""},
		{"before it was ever sent", "accepted, killed, restored", "pending held due", ""},
		{"a queued replay is stopped", "dead-lettered @q, replayed @q, killed @q", "killed @q", "replay failed"},
		{"and queued again", "dead-lettered @q, replayed @q, killed @q, restored @q", "retrying @q held due", "replay queued"},
		{"success cannot be killed", "delivered @q, consumed @q, killed @q", "consumed @q", ""},
		{"only a killed leg is restored", "dead-lettered @q, killed @q, delivered @q, consumed @q, restored @q", "consumed @q", ""},
		{"a kill acts on one leg", "dead-lettered @a, dead-lettered @b, killed @a", "killed @a, dead @b held", ""},
		{"a replay of a killed leg is held again", "dead-lettered @q, killed @q, replayed @q", "retrying @q held due", "replay queued"},
	})
}

func TestMessageShowsItsWorstLeg(t *testing.T) {
	for steps, want := range map[string]message.State{
		"delivered @a, consumed @a, dead-lettered @b":            message.StateDead,
		"delivered @a, consumed @a, delivered @b":                message.StateDelivered,
		"delivered @a, rejected @a, delivered @b":                message.StateRejected,
		"dead-lettered @a, killed @a, delivered @b, consumed @b": message.StateKilled,
		"dead-lettered @a, replayed @a, dead-lettered @b":        message.StateDead,
	} {
		if summary := timeline(t, steps).Summary(); summary.State() != want {
			t.Errorf("%s: got %v, want %v", steps, summary.State(), want)
		}
	}
}

func TestPublishesCountTowardsTheConfirmRate(t *testing.T) {
	for steps, want := range map[string]message.Publish{
		"sent, acked":                    {Attempt: 1, SentAt: tick, Answer: message.Acked, AnsweredAt: 2 * tick, Rated: true},
		"sent, returned, acked":          {Attempt: 1, SentAt: tick, Answer: message.Returned, AnsweredAt: 2 * tick, Rated: true},
		"sent, lost, acked":              {Attempt: 1, SentAt: tick, Answer: message.Acked, AnsweredAt: 3 * tick, Rated: true},
		"sent, returned unrouted, acked": {Attempt: 1, SentAt: tick, Answer: message.Returned, AnsweredAt: 2 * tick},
		"sent no-confirm":                {Attempt: 1, SentAt: tick},
	} {
		if diff := cmp.Diff([]message.Publish{want}, timeline(t, steps).Summary().Publishes); diff != "" {
			t.Errorf("%s:\n%s", steps, diff)
		}
	}
}

func TestPossibleDuplicatesAreMarked(t *testing.T) {
	for steps, want := range map[string]bool{
		"accepted, sent, lost retry":     true,
		"accepted, sent, nacked retry":   true,
		"accepted, sent, returned retry": false,
		"accepted, sent, lost final":     false,
	} {
		if summary := timeline(t, steps).Summary(); summary.Lead().MaybeDuplicate != want {
			t.Errorf("%s: MaybeDuplicate is %t", steps, !want)
		}
	}
}

func TestCompensationSettlesWhenTheBrokerTakesIt(t *testing.T) {
	summary := timeline(t, "dead-lettered @q, replayed @q, sent @q, acked @q, delivered @q, consumed @q").Summary()
	if got := summary.Compensations[0].SettledAt; got != 4*tick {
		t.Errorf("settled at %d, want the confirm at %d", got, 4*tick)
	}
}

func TestLegKeepsTheCopyThatFailedThere(t *testing.T) {
	m := timeline(t, "sent, delivered @a, delivered @b, rejected @b final custody")
	m.Copy = message.Copy{Exchange: "shop", RoutingKey: "order", Content: message.ContentRef{Offset: 1}}
	rerouted := message.Copy{Exchange: "retry", RoutingKey: "later", Content: m.Content}
	failed := message.Copy{Exchange: "shop", RoutingKey: "order", Content: message.ContentRef{Offset: 2}}
	m.Events[1].Copy = &message.Copy{Exchange: rerouted.Exchange, RoutingKey: rerouted.RoutingKey}
	m.Events[3].Copy = &failed
	if summary := m.Summary(); summary.Leg("a").Copy != rerouted || summary.Leg("b").Copy != failed {
		t.Errorf("got %+v and %+v", summary.Leg("a").Copy, summary.Leg("b").Copy)
	}
}

func TestAReportedErrorOutlastsTheRejection(t *testing.T) {
	for steps, want := range map[string]string{
		"delivered @q, rejected @q reported =boom, rejected @q =rejected":                                                   "rejected @q =boom",
		"delivered @q, rejected @q reported =boom, rejected @q final =rejected, dead-lettered @q after-rejection =rejected": "dead @q held =boom",
		"delivered @q, rejected @q reported =boom, rejected @q final =own":                                                  "dead @q =own",
	} {
		if got := describeLegs(timeline(t, steps).Summary()); got != want {
			t.Errorf("%s gives %q, want %q", steps, got, want)
		}
	}
}
