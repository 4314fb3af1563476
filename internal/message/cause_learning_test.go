package message_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// word is the nth of an endless list of made-up words.
func word(n int) string {
	text := ""
	for n += 400; n > 0; n /= 100 {
		text += string("bcdfghjklmnprstvwxyz"[n%20]) + string("aeiou"[n/20%5])
	}
	return text
}

func name(n int) string { return strings.ToUpper(word(n)[:1]) + word(n)[1:] }

func TestErrorsWithNamesGatherAndFaultsStayApart(t *testing.T) {
	t.Parallel()
	bystanders := []string{"rejected", "connection refused", "no account for Bo: HTTP 503", "no accounts table",
		"NOT_FOUND - no exchange 'orders.v1' in vhost '/'", "NOT_FOUND - no exchange 'orders.v2' in vhost '/'"}
	for title, c := range map[string]struct {
		faults, most int
		// reason gives the ith error, of one of the faults.
		reason func(r *rand.Rand, i, fault int) string
	}{
		"full names": {1, 1, func(r *rand.Rand, _, _ int) string {
			return "no account for " + name(r.IntN(300)) + " " + name(300+r.IntN(300))
		}},
		"sorted names": {1, 2, func(_ *rand.Rand, i, _ int) string { return "no account for " + name(i/300) + " " + name(300+i%300) }},
		"few names": {1, 1, func(r *rand.Rand, _, _ int) string {
			return "no account for " + name(r.IntN(25)) + " " + name(30+r.IntN(25))
		}},
		"long names": {1, 1, func(_ *rand.Rand, i, _ int) string {
			return "no account for " + map[bool]string{true: "Mary Ann van der "}[i%500 == 499] + name(i)
		}},
		"user names": {1, 1, func(_ *rand.Rand, i, _ int) string { return "user " + word(i) + "." + word(i/7) + " is locked out" }},
		"a name first": {2, 2, func(_ *rand.Rand, i, fault int) string {
			return name(i) + " O'" + name(i+9) + []string{" has no account", " has no address"}[fault]
		}},
		"two names": {1, 1, func(r *rand.Rand, i, _ int) string {
			return fmt.Sprintf("PaymentError: %s J. %s cannot pay %s (order %d)", name(i), name(r.IntN(9000)), name(r.IntN(9000)), i)
		}},
		"twelve faults": {12, 12, func(_ *rand.Rand, i, fault int) string { return "no " + word(900_000+fault) + " for " + name(i) }},
		"codes": {2, 2, func(_ *rand.Rand, i, fault int) string {
			return "lookup of " + name(i) + []string{": HTTP 404", ": HTTP 503"}[fault]
		}},
		"Chinese": {1, 3, func(r *rand.Rand, _, _ int) string {
			return "找不到用户" + string([]rune{0x6000 + r.Int32N(100), 0x7000 + r.Int32N(2000), 0x8000 + r.Int32N(2000)}) + "的账户"
		}},
		"quoted keys": {1, 1, func(_ *rand.Rand, i, _ int) string { return "KeyError: '" + word(i) + "'" }},
		"free text": {1, 8, func(r *rand.Rand, _, _ int) string {
			text := "cannot parse note:"
			for range 1 + r.IntN(15) {
				text += " " + word(r.IntN(50_000))
			}
			return text
		}},
		"nothing in common": {1, 1, func(r *rand.Rand, i, _ int) string { return word(i) + " " + word(r.IntN(1e6)) }},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			var learner message.CauseLearner
			for _, reason := range bystanders {
				learner.Gather(message.Cause(reason), 2, 0)
			}
			random := rand.New(rand.NewPCG(1, 2))
			causes, firstGroups := make([]string, 6000), make([]string, 6000)
			for i := range causes {
				causes[i] = message.Cause(c.reason(random, i, i%c.faults))
				firstGroups[i] = learner.Gather(causes[i], 1, int64(i))
			}
			faultOf := map[string]int{}
			for i, cause := range causes {
				group := learner.Rules.Gather(cause)
				if fault, seen := faultOf[group]; seen && fault != i%c.faults {
					t.Fatalf("%q gathers two faults", group)
				}
				faultOf[group] = i % c.faults
				if !learner.Rules.Selects(group, cause) || !learner.Rules.Selects(firstGroups[i], cause) || learner.Rules.Gather(firstGroups[i]) != group {
					t.Fatalf("%q was in %q and is in %q, and one of those does not select it", cause, firstGroups[i], group)
				}
			}
			if len(faultOf) > c.most {
				t.Errorf("%d groups, want at most %d; the rules are %.400q", len(faultOf), c.most, learner.Rules)
			}
			var apart []string
			for _, reason := range bystanders {
				if cause := message.Cause(reason); learner.Rules.Gather(cause) != cause || slices.Contains(apart, cause) {
					t.Errorf("%q is in %q", reason, learner.Rules.Gather(cause))
				} else {
					apart = append(apart, cause)
				}
			}
		})
	}
}

func TestManyMissingExchangesStayApart(t *testing.T) {
	var learner message.CauseLearner
	for i := range 500 {
		if learner.Gather(message.Cause("NOT_FOUND - no exchange '"+word(i)+"' in vhost '/'"), 1, 0); len(learner.Rules) > 0 {
			t.Fatalf("after %d the rules are %q", i, learner.Rules)
		}
	}
}
