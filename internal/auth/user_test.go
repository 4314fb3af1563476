package auth

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

const password = "caf\u00e9 au lait, twice"

func (s *Service) try(t *testing.T, attempt Attempt) (string, error) {
	session, _, err := s.SignInWithPassword(t.Context(), attempt)
	return session, err
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func TestPasswordsAsPeopleTypeThem(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	wantUnknown[string](t, "no users")(s.try(t, Attempt{}))
	testkit.Must(0, s.AddUser(ctx, actor.Actor{}, maria(), password+"\r\n"))
	session := testkit.Must(s.try(t, Attempt{Name: "Maria ", Password: "cafe\u0301 au lait, twice"}))
	if who := testkit.Must(s.IdentifySession(ctx, session)); !who.Equal(maria()) {
		t.Errorf("got %v", who)
	}
	wantUnknown[string](t, "another case")(s.try(t, Attempt{Name: "maria", Password: strings.ToUpper(password)}))
	wantUnknown[string](t, "another name")(s.try(t, Attempt{Name: "mari", Password: password}))
	wantUnknown[actor.Actor](t, "a password as a token")(s.IdentifyToken(ctx, password))

	wantError(t, s.AddUser(ctx, actor.Actor{}, actor.Actor{Name: "MARIA", Role: actor.Admin}, password), "already a user")
	wantError(t, s.AddUser(ctx, actor.Actor{}, actor.Actor{Name: "omar", Role: actor.Admin}, "short"), "12 to 256")
	wantError(t, s.AddUser(ctx, actor.Actor{}, actor.Actor{Name: "omar", Role: actor.Admin}, password+"\n"+password), "one line")
	wantError(t, s.SetRole(ctx, actor.Actor{}, actor.In("maria", actor.Publisher)), "cannot sign in")
	wantError(t, s.RemoveUser(ctx, actor.Actor{}, "omar"), "no user named")
	testkit.Must(s.IdentifySession(ctx, session))
}

func TestChangingAUserEndsEverySessionInTheirName(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	testkit.Must(0, s.AddUser(ctx, actor.Actor{}, maria(), password))
	others := testkit.Must(s.SignInWithLink(ctx, testkit.Must(s.CreateLink(ctx, actor.Actor{}, actor.Actor{Name: "omar", Role: actor.Viewer})), ""))
	for i, change := range []func() error{
		func() error { return s.SetRole(ctx, actor.Actor{}, actor.In("maria", actor.Viewer)) },
		func() error { return s.SetPassword(ctx, actor.Actor{}, "maria", password) },
		func() error { return s.RemoveUser(ctx, actor.Actor{}, "maria") },
	} {
		session, link := testkit.Must(s.try(t, Attempt{Name: "maria", Password: password})), testkit.Must(s.CreateLink(ctx, actor.Actor{}, maria()))
		if who := testkit.Must(s.IdentifySession(ctx, session)); (who.Role == actor.Viewer) != (i > 0) {
			t.Errorf("before change %d: %v", i, who)
		}
		testkit.Must(0, change())
		wantUnknown[actor.Actor](t, "the session")(s.IdentifySession(ctx, session))
		wantUnknown[actor.Actor](t, "the link")(s.IdentifyLink(ctx, link))
	}
	wantUnknown[string](t, "a removed user")(s.try(t, Attempt{Name: "maria", Password: password}))
	testkit.Must(s.IdentifySession(ctx, others))
}

func TestAStrangerCannotLockAPersonOut(t *testing.T) {
	s, _ := open(t)
	ctx, now := t.Context(), s.now()
	s.now = func() message.Instant { return now }
	testkit.Must(0, s.AddUser(ctx, actor.Actor{}, maria(), password))
	right := Attempt{Name: "maria", Password: password, Address: "192.0.2.1"}
	_, mark, err := s.SignInWithPassword(ctx, right)
	testkit.Must(0, err)
	exhaust := func(mark string) {
		t.Helper()
		for range triesPerName {
			wantUnknown[string](t, "a guess")(s.try(t, Attempt{Name: "Maria", Password: "guess", Address: right.Address, Mark: mark}))
		}
		_, err := s.try(t, Attempt{Name: "maria", Password: password, Address: right.Address, Mark: mark})
		wantError(t, err, "too many tries; wait 5m")
	}
	exhaust("made.up")
	testkit.Must(s.try(t, Attempt{Name: "maria", Password: password, Address: "192.0.2.2"}))
	testkit.Must(s.try(t, Attempt{Name: "maria", Password: password, Address: right.Address, Mark: mark}))
	testkit.Must(s.SignInWithLink(ctx, testkit.Must(s.CreateLink(ctx, actor.Actor{}, maria())), ""))
	exhaust(mark)

	testkit.Must(0, s.SetPassword(ctx, actor.Actor{}, "maria", password))
	testkit.Must(s.try(t, right))
	exhaust("")
	now = now.Add(guessWindow)
	testkit.Must(s.try(t, right))
}

func TestGuessesInParallelOrAcrossNamesGainNothing(t *testing.T) {
	s, _ := open(t)
	g, now := s.throttle, message.InstantOf(time.Now())
	var checked atomic.Int32
	var guessers sync.WaitGroup
	for i := range 200 {
		guessers.Go(func() {
			who := callerOf(Attempt{Name: fmt.Sprint(i), Address: fmt.Sprintf("2001:db8::%x", i)}, nil, false)
			if _, err := g.attempt(t.Context(), now, who, func() bool { checked.Add(1); return false }); err != nil {
				if _, refused := errors.AsType[*TooManyError](err); !refused {
					t.Error(err)
				}
			}
		})
	}
	if guessers.Wait(); checked.Load() != triesPerAddress {
		t.Errorf("%d guesses were checked", checked.Load())
	}
	for i := range maxCounters + 10 {
		testkit.Must(g.charge(now, caller{allowed: map[string]int{fmt.Sprint(i): 1}}, nil))
	}
	if len(g.counters) > maxCounters {
		t.Errorf("there are %d counters", len(g.counters))
	}
}

func TestConfiguredTokensFollowTheConfiguration(t *testing.T) {
	s, _ := open(t)
	ctx, first, second := t.Context(), strings.Repeat("a", 24), strings.Repeat("b", 24)
	byHand := testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria()))
	both := []ConfiguredToken{{"shop", actor.Publisher, nil, first}, {"grafana", actor.Admin, nil, second}}
	testkit.Must(0, s.Provision(ctx, actor.Actor{}, both))
	session := testkit.Must(s.SignInWithToken(ctx, second, ""))
	testkit.Must(0, s.Provision(ctx, actor.Actor{}, both))
	testkit.Must(s.IdentifySession(ctx, session))
	_, err := s.RevokeToken(ctx, actor.Actor{}, "shop")
	wantError(t, err, "configuration")
	wantError(t, s.Provision(ctx, actor.Actor{}, []ConfiguredToken{{"shop", actor.Admin, nil, "changeme"}}), "24 to 500")
	wantError(t, s.Provision(ctx, actor.Actor{}, append(both, both[0])), "token 3 has the secret")

	testkit.Must(0, s.Provision(ctx, actor.Actor{}, []ConfiguredToken{{"grafana", actor.Viewer, nil, second}}))
	wantUnknown[actor.Actor](t, "a token that was taken out")(s.IdentifyToken(ctx, first))
	wantUnknown[actor.Actor](t, "a session with the old role")(s.IdentifySession(ctx, session))
	if who := testkit.Must(s.IdentifyToken(ctx, second)); who.Role != actor.Viewer || !testkit.Must(s.IdentifyToken(ctx, byHand)).Equal(maria()) {
		t.Errorf("got %v", who)
	}
}
