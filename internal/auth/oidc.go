package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/tracker/tracker/internal/secreturl"
)

const providerTimeout = 10 * time.Second

// OIDC names an OpenID Connect provider, and the groups there whose members may sign in.
type OIDC struct {
	// Issuer is the provider's URL, exactly as its tokens give it.
	Issuer string
	// ClientSecret is empty for a public client.
	ClientID, ClientSecret string
	// Admins, Operators and Viewers are groups, compared exactly. Nobody else is let in, but for the groups of teams.
	Admins, Operators, Viewers []string
	// GroupsClaim is the claim that lists a person's groups, or a path such as realm_access.roles. The default is "groups".
	GroupsClaim string
	// Scopes are asked for besides openid, and besides email, profile and groups where the provider lists those.
	Scopes []string
	// Transport reaches the provider. Nil is http.DefaultTransport.
	Transport http.RoundTripper
}

// Provider signs people in through OpenID Connect. It is first contacted at a sign-in, so it may be down at the start.
type Provider struct {
	config     OIDC
	callback   string
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

// NewProvider checks a configuration. The provider sends browsers back to callback. teamGroups says whether any team names a group.
func NewProvider(config OIDC, callback string, teamGroups bool) (*Provider, error) {
	groups := slices.Concat(config.Admins, config.Operators, config.Viewers)
	switch issuer, err := secreturl.Parse(config.Issuer, "https", "http"); {
	case err != nil || issuer.User != nil || issuer.Scheme == "http" && !isLoopback(issuer.Hostname()):
		return nil, errors.New("the OIDC issuer must be an https URL, such as https://login.example.com")
	case config.ClientID == "":
		return nil, errors.New("OIDC needs the client id that the provider gave to Tracker")
	case len(groups) == 0 && !teamGroups:
		return nil, errors.New("OIDC would let nobody in; name a group of admins, operators or viewers")
	case slices.Contains(groups, ""):
		return nil, errors.New("the name of an OIDC group is empty")
	}
	config.GroupsClaim = cmp.Or(config.GroupsClaim, "groups")
	return &Provider{config: config, callback: callback, client: &http.Client{Transport: config.Transport, Timeout: providerTimeout}}, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// Flow is the secrets of one sign-in, which the browser keeps while it is at the provider.
type Flow struct{ State, Nonce, Verifier string }

// Begin returns a new flow, and the provider's address to send the browser to.
func (p *Provider) Begin(ctx context.Context) (Flow, string, error) {
	_, client, err := p.discover(ctx)
	if err != nil {
		return Flow{}, "", err
	}
	flow := Flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return flow, client.AuthCodeURL(flow.State, oidc.Nonce(flow.Nonce), oauth2.S256ChallengeOption(flow.Verifier)), nil
}

func (p *Provider) finish(ctx context.Context, flow Flow, code string) (Vouched, error) {
	provider, client, err := p.discover(ctx)
	if err != nil {
		return Vouched{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := client.Exchange(ctx, code, oauth2.VerifierOption(flow.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer is left out, because it may quote the request, with the client's secret.
		return Vouched{}, fmt.Errorf("the provider refused the code: %s %.100q", refusal.Response.Status, refusal.ErrorCode)
	} else if err != nil {
		return Vouched{}, err
	}
	signed, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, signed)
	if err != nil {
		return Vouched{}, err
	}
	if flow.Nonce == "" || token.Nonce != flow.Nonce {
		return Vouched{}, errors.New("the ID token was made for another sign-in")
	}
	var said claims
	if err := token.Claims(&said); err != nil {
		return Vouched{}, err
	} else if party := said.text("azp"); party != "" && party != p.config.ClientID {
		return Vouched{}, errors.New("the ID token was made for another client")
	}
	// Some providers, such as Okta, keep the ID token short and give the groups only when asked.
	if said.at(p.config.GroupsClaim) == nil && said.at("_claim_names") == nil && provider.UserInfoEndpoint() != "" {
		var more claims
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		if err != nil {
			// The answer may quote the request.
			return Vouched{}, fmt.Errorf("the ID token has no claim %q, and the provider's userinfo failed: %.300s",
				p.config.GroupsClaim, strings.ReplaceAll(err.Error(), tokens.AccessToken, "…"))
		} else if info.Subject != token.Subject || info.Claims(&more) != nil {
			return Vouched{}, errors.New("the provider's userinfo is about someone else")
		}
		said.fill(more)
	}
	return p.config.vouch(token.Subject, said)
}

func (p *Provider) discover(ctx context.Context) (provider *oidc.Provider, client *oauth2.Config, err error) {
	if provider = p.discovered.Load(); provider == nil {
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.config.Issuer); err != nil {
			return nil, nil, err
		}
		p.discovered.Store(provider)
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := provider.Claims(&offered); err != nil {
		return nil, nil, err
	}
	// Some providers refuse a scope that they do not know.
	usual := slices.DeleteFunc([]string{"email", "profile", "groups"}, func(scope string) bool { return !slices.Contains(offered.Scopes, scope) })
	return provider, &oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: p.callback,
		Scopes: slices.Concat([]string{oidc.ScopeOpenID}, usual, p.config.Scopes),
	}, nil
}
