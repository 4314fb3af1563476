package auth

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainWithoutBroker(m) }

func open(t *testing.T) (*Service, string) { return openAt(t, testkit.NewLedgerLocation(t)) }

func openAt(t *testing.T, dir string) (*Service, string) {
	t.Parallel()
	s := testkit.Must(Open(t.Context(), dir))
	s.hashMemory = 64
	t.Cleanup(func() { testkit.Must(0, s.Close()) })
	return s, dir
}

func maria() actor.Actor { return actor.Actor{Name: "maria", Role: actor.Operator} }

func wantUnknown[T any](t *testing.T, what string) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if !errors.Is(err, ErrUnknown) {
			t.Errorf("%s gave %v, %v", what, got, err)
		}
	}
}

func TestSecretsAreNotStoredAndServeOnePurpose(t *testing.T) {
	s, dir := openAt(t, t.TempDir())
	ctx := t.Context()
	token, link := testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria())), testkit.Must(s.CreateLink(ctx, actor.Actor{}, maria()))
	session := testkit.Must(s.SignInWithToken(ctx, token, ""))
	for _, who := range []actor.Actor{testkit.Must(s.IdentifyToken(ctx, token)), testkit.Must(s.IdentifyLink(ctx, link)), testkit.Must(s.IdentifySession(ctx, session))} {
		if !who.Equal(maria()) {
			t.Errorf("got %v", who)
		}
	}
	wantUnknown[actor.Actor](t, "a link as a token")(s.IdentifyToken(ctx, link))
	wantUnknown[actor.Actor](t, "a link as a session")(s.IdentifySession(ctx, link))
	wantUnknown[string](t, "a session as a link")(s.SignInWithLink(ctx, session, ""))
	wantUnknown[actor.Actor](t, "nothing")(s.IdentifyToken(ctx, ""))

	var stored []byte
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "ledger.db*"))) {
		stored = append(stored, testkit.Must(os.ReadFile(path))...)
	}
	for _, secret := range []string{token, link, session} {
		if bytes.Contains(stored, []byte(secret)) || !bytes.Contains(stored, hash(secret)) {
			t.Errorf("%s is stored, or its hash is not", secret)
		}
	}
}

func TestLinkSignsInOneOfManyAtOnce(t *testing.T) {
	s, _ := open(t)
	link := testkit.Must(s.CreateLink(t.Context(), actor.Actor{}, maria()))
	var browsers sync.WaitGroup
	var signedIn atomic.Int32
	for range 8 {
		browsers.Go(func() {
			if _, err := s.SignInWithLink(t.Context(), link, ""); err == nil {
				signedIn.Add(1)
			} else if !errors.Is(err, ErrUnknown) {
				t.Error(err)
			}
		})
	}
	if browsers.Wait(); signedIn.Load() != 1 {
		t.Errorf("%d signed in", signedIn.Load())
	}
}

func TestLinksAndSessionsExpire(t *testing.T) {
	s, _ := open(t)
	ctx, now := t.Context(), message.InstantOf(time.Now())
	s.now = func() message.Instant { return now }
	token, late := testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria())), testkit.Must(s.CreateLink(ctx, actor.Actor{}, maria()))
	session := testkit.Must(s.SignInWithToken(ctx, token, ""))

	now = now.Add(LinkLife)
	wantUnknown[string](t, "an old link")(s.SignInWithLink(ctx, late, ""))
	if !testkit.Must(s.AnyoneSignedIn(ctx)) {
		t.Error("the session ended with the link")
	}
	now = now.Add(SessionLife - LinkLife)
	wantUnknown[actor.Actor](t, "an old session")(s.IdentifySession(ctx, session))
	if testkit.Must(s.AnyoneSignedIn(ctx)) || !testkit.Must(s.IdentifyToken(ctx, token)).Equal(maria()) {
		t.Error("an old session counts, or the token expired")
	}
}

func TestRevoking(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	old, current := testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria())), testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria()))
	ofOld, ofCurrent := testkit.Must(s.SignInWithToken(ctx, old, "")), testkit.Must(s.SignInWithToken(ctx, current, ""))
	if _, err := s.RevokeToken(ctx, actor.Actor{}, "maria"); err == nil || !strings.Contains(err.Error(), "t1, t2") {
		t.Errorf("a shared name gave %v", err)
	}
	testkit.Must(s.RevokeToken(ctx, actor.Actor{}, "t1"))
	wantUnknown[actor.Actor](t, "a revoked token")(s.IdentifyToken(ctx, old))
	wantUnknown[actor.Actor](t, "its session")(s.IdentifySession(ctx, ofOld))
	testkit.Must(s.IdentifySession(ctx, ofCurrent))

	link := testkit.Must(s.CreateLink(ctx, actor.Actor{}, maria()))
	if ended := testkit.Must(s.SignOutEverywhere(ctx, actor.Actor{}, "maria")); ended != 2 {
		t.Errorf("ended %d", ended)
	}
	wantUnknown[actor.Actor](t, "a session after signing out")(s.IdentifySession(ctx, ofCurrent))
	wantUnknown[actor.Actor](t, "a link after signing out")(s.IdentifyLink(ctx, link))
	testkit.Must(s.IdentifyToken(ctx, current))
}

func TestBadIdentitiesAreRefused(t *testing.T) {
	s, _ := open(t)
	for who, words := range map[*actor.Actor]string{
		{Name: " ", Role: actor.Viewer}: "empty", {Name: "a\nb", Role: actor.Viewer}: "cannot be shown", {Name: strings.Repeat("é", 101), Role: actor.Viewer}: "limit of 100",
		{Name: "maria", Role: "anyone"}: "not a role", {Name: "maria", Role: ""}: "not a role", {Name: "maria", Role: actor.Publisher}: "cannot sign in",
	} {
		if _, err := s.CreateLink(t.Context(), actor.Actor{}, *who); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v", who, err)
		}
	}
	if actor.Admin.Allows("") {
		t.Error("a route with no least role is open")
	}
}
