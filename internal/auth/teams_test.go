package auth

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func root() actor.Actor { return actor.In("root", actor.Admin) }

func TestEveryCredentialKeepsItsTeams(t *testing.T) {
	s, _ := open(t)
	ctx, member, secret := t.Context(), actor.In("maria", actor.Operator, "payments", "mail"), strings.Repeat("a", 24)
	testkit.OK(t, s.AddUser(ctx, actor.Actor{}, member, password))
	testkit.OK(t, s.Provision(ctx, actor.Actor{}, []ConfiguredToken{{"maria", actor.Operator, nil, secret}}))
	testkit.OK(t, s.Provision(ctx, actor.Actor{}, []ConfiguredToken{{"maria", actor.Operator, []string{"payments", " mail"}, secret}}))
	for _, session := range []string{
		testkit.Must(s.try(t, Attempt{Name: "maria", Password: password})),
		testkit.Must(s.SignInWithToken(ctx, secret, "")),
		testkit.Must(s.SignInWithToken(ctx, testkit.Must(s.CreateToken(ctx, actor.Actor{}, member)), "")),
		testkit.Must(s.SignInWithLink(ctx, testkit.Must(s.CreateLink(ctx, actor.Actor{}, member)), "")),
	} {
		if who := testkit.Must(s.IdentifySession(ctx, session)); !who.Equal(member) {
			t.Errorf("got %v", who)
		}
	}
	if who := asViewer(member); !who.Equal(actor.In("maria", actor.Viewer, "payments", "mail")) {
		t.Errorf("on a full disk she is %v", who)
	}
	_, err := s.SignInWithToken(ctx, testkit.Must(s.CreateToken(ctx, actor.Actor{}, actor.In("shop", actor.Publisher, "mail"))), "")
	wantError(t, err, "cannot sign in")
	wantError(t, s.SetRole(ctx, actor.Actor{}, actor.In("maria", actor.Viewer, " ")), "empty")
	for _, mixed := range []actor.Actor{
		{Name: "maria", Teams: map[string]actor.Role{"mail": actor.Operator, "payments": actor.Viewer}},
		{Name: "maria", Role: actor.Viewer, Teams: map[string]actor.Role{"mail": actor.Operator}},
	} {
		_, err = s.CreateToken(ctx, actor.Actor{}, mixed)
		wantError(t, err, "has one role")
		wantError(t, s.SetRole(ctx, actor.Actor{}, mixed), "has one role")
	}
	s.SetTeams(Teams{"payments": {}})
	wantError(t, s.SetRole(ctx, actor.Actor{}, member), `no team "mail"; use payments`)
}

func TestSessionsFollowTheTeamsGroups(t *testing.T) {
	s, _ := open(t)
	session := testkit.Must(s.SignInVouched(t.Context(), Vouched{Actor: actor.Actor{Name: "maria"}, Groups: []string{"pay", "support"}}, ""))
	for _, c := range []struct {
		teams Teams
		want  string
	}{
		{Teams{"a": {Operators: []string{"pay"}, Viewers: []string{"support"}}, "b": {Viewers: []string{"support"}}, "c": {}}, "the operator role in a, and the viewer role in b"},
		{Teams{"a": {Viewers: []string{"pay"}}}, "the viewer role in a"},
		{Teams{"a": {Operators: []string{"Pay"}}}, "no role"},
	} {
		s.SetTeams(c.teams)
		if got := testkit.Must(s.IdentifySession(t.Context(), session)).Roles(); got != c.want {
			t.Errorf("%v gave %s", c.teams, got)
		}
	}
}

func TestGroupsInANestedClaim(t *testing.T) {
	var said claims
	testkit.OK(t, json.Unmarshal([]byte(`{"realm_access":{"roles":["a"]},"resource_access":{"my.app":{"roles":["b"]}},"https://example.com/groups":"c"}`), &said))
	for path, want := range map[string][]string{
		"realm_access.roles": {"a"}, "resource_access.my.app.roles": {"b"}, "https://example.com/groups": {"c"}, "realm_access": nil, "roles": nil, "realm_access.": nil,
	} {
		if got := said.list(path); !slices.Equal(got, want) {
			t.Errorf("%s gave %q", path, got)
		}
	}
}

func TestTheLastAdminStays(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	testkit.Must(s.CreateToken(ctx, actor.Actor{}, root()))
	_, err := s.RevokeToken(ctx, root(), "root")
	wantError(t, err, "last admin")
	wantError(t, s.SetTokenRole(ctx, root(), "root", actor.In("", actor.Viewer)), "last admin")
	testkit.OK(t, s.AddUser(ctx, root(), root(), password))
	testkit.OK(t, s.AddUser(ctx, root(), actor.In("omar", actor.Admin, "mail"), password))
	wantError(t, s.RemoveUser(ctx, root(), "ROOT"), "last admin")
	wantError(t, s.SetRole(ctx, root(), actor.In("root", actor.Admin, "mail")), "last admin")
	testkit.OK(t, s.SetRole(ctx, root(), actor.In("omar", actor.Admin)))
	testkit.OK(t, s.RemoveUser(ctx, root(), "root"))
	wantError(t, s.RemoveUser(ctx, root(), "omar"), "last admin")
	testkit.Must(s.SignInVouched(ctx, Vouched{Actor: root(), Groups: []string{"platform"}}, ""))
	testkit.OK(t, s.RemoveUser(ctx, root(), "omar"))
}

func TestServersShareWrongPasswordsAndLastUses(t *testing.T) {
	s, dir := open(t)
	ctx, now := t.Context(), s.now()
	testkit.OK(t, s.AddUser(ctx, actor.Actor{}, maria(), password))
	token := testkit.Must(s.CreateToken(ctx, actor.Actor{}, maria()))
	other := testkit.Must(Open(ctx, dir))
	defer other.Close()
	other.hashMemory, other.now = s.hashMemory, func() message.Instant { return now }
	s.now = other.now

	testkit.Must(s.IdentifyToken(ctx, token))
	if here, there := testkit.Must(s.Tokens(ctx))[0], testkit.Must(other.Tokens(ctx))[0]; here.LastUsed != now || there.LastUsed != 0 {
		t.Errorf("a use was lost, or written at once: %v and %v", here, there)
	}
	guess := Attempt{Name: "maria", Password: "guess"}
	wantUnknown[string](t, "a guess")(s.try(t, guess))
	testkit.Eventually(t, "the save", func() bool { return testkit.Must(other.Tokens(ctx))[0].LastUsed == now })
	for range triesPerName - 1 {
		wantUnknown[string](t, "a guess")(other.try(t, guess))
	}
	right := Attempt{Name: "maria", Password: password}
	_, err := other.try(t, right)
	wantError(t, err, "too many tries; wait 5m")
	now = now.Add(guessWindow)
	testkit.Must(other.try(t, right))
}

func TestChangingOnesOwnPassword(t *testing.T) {
	s, _ := open(t)
	const next = "another long password"
	ctx := t.Context()
	wantError(t, s.ChangePassword(ctx, maria(), password, next), "not a user")
	testkit.OK(t, s.AddUser(ctx, actor.Actor{}, maria(), password))
	session := testkit.Must(s.try(t, Attempt{Name: "maria", Password: password}))
	wantError(t, s.ChangePassword(ctx, maria(), password, "short"), "12 to 256")
	testkit.OK(t, s.ChangePassword(ctx, maria(), password, next))
	wantUnknown[actor.Actor](t, "the old session")(s.IdentifySession(ctx, session))
	for range triesPerName {
		wantError(t, s.ChangePassword(ctx, maria(), password, password), "old password is wrong")
	}
	wantError(t, s.ChangePassword(ctx, maria(), next, password), "too many tries")
	testkit.Must(s.try(t, Attempt{Name: "maria", Password: next}))
}
