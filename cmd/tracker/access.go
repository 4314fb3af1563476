package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
)

// accessFlags say who may do what.
type accessFlags struct {
	ReadOnly      bool   `group:"Access" help:"Make everyone a viewer, and pause running jobs. Recording and capture go on."`
	APITokens     string `group:"Access" name:"api-tokens" placeholder:"LINES" help:"API tokens, one a line, as NAME ROLE SECRET or NAME ROLE:TEAM,TEAM SECRET. Prefer the variable or a file."`
	APITokensFile string `group:"Access" name:"api-tokens-file" placeholder:"FILE" help:"A file with those lines, in place of --api-tokens."`
	oidcFlags
}

// Groups are not divided at commas, because a directory's names hold them.
type oidcFlags struct {
	OIDCIssuer           string   `group:"OIDC" name:"oidc-issuer" placeholder:"URL" help:"An OpenID Connect provider to sign in through. It needs --public-url."`
	OIDCClientID         string   `group:"OIDC" name:"oidc-client-id" placeholder:"ID" help:"Tracker's client id there."`
	OIDCClientSecret     string   `group:"OIDC" name:"oidc-client-secret" placeholder:"SECRET" help:"Its secret, if it has one. Prefer the variable or a file."`
	OIDCClientSecretFile string   `group:"OIDC" name:"oidc-client-secret-file" placeholder:"FILE" help:"A file with the secret."`
	OIDCAdmins           []string `group:"OIDC" name:"oidc-admins" sep:";" placeholder:"GROUP" help:"A group whose members are admins. May be repeated."`
	OIDCOperators        []string `group:"OIDC" name:"oidc-operators" sep:";" placeholder:"GROUP" help:"The same for operators."`
	OIDCViewers          []string `group:"OIDC" name:"oidc-viewers" sep:";" placeholder:"GROUP" help:"The same for viewers."`
	OIDCGroupsClaim      string   `group:"OIDC" name:"oidc-groups-claim" placeholder:"NAME" help:"The claim that lists groups, or a path such as realm_access.roles (default: groups)."`
	OIDCScope            []string `group:"OIDC" name:"oidc-scope" placeholder:"SCOPE" help:"A further scope to ask for. May be repeated."`
	OIDCCAFile           string   `group:"OIDC" name:"oidc-ca-file" placeholder:"FILE" help:"PEM certificates to trust for the provider, in place of the system's."`
}

// tokens never quotes a line in an error, because any word of it may be the secret.
func (f *accessFlags) tokens() ([]auth.ConfiguredToken, error) {
	lines, err := secrets("api-tokens", f.APITokensFile, f.APITokens)
	tokens := make([]auth.ConfiguredToken, len(lines))
	for i, line := range lines {
		words := strings.Fields(line)
		name := max(len(words)-2, 0)
		roleName, teams, limited := strings.Cut(words[name], ":")
		role, err := actor.ParseRole(roleName)
		if name == 0 || err != nil {
			return nil, fmt.Errorf("configured token %d must be a line of NAME ROLE SECRET, where the role is viewer, operator, admin or publisher, and may be followed by teams as in operator:payments,billing", i+1)
		}
		tokens[i] = auth.ConfiguredToken{Name: strings.Join(words[:name], " "), Role: role, Secret: words[name+1]}
		if limited {
			tokens[i].Teams = strings.Split(teams, ",")
		}
	}
	return tokens, err
}

func (f *oidcFlags) oidc() (config auth.OIDC, err error) {
	if reflect.ValueOf(*f).IsZero() {
		return config, nil
	} else if f.OIDCIssuer == "" {
		return config, errors.New("an --oidc-… flag is set, but OIDC is off; give the provider's URL with --oidc-issuer")
	}
	config = auth.OIDC{
		Issuer: strings.TrimSpace(f.OIDCIssuer), ClientID: strings.TrimSpace(f.OIDCClientID), GroupsClaim: strings.TrimSpace(f.OIDCGroupsClaim),
		Admins: trimmed(f.OIDCAdmins), Operators: trimmed(f.OIDCOperators), Viewers: trimmed(f.OIDCViewers), Scopes: trimmed(f.OIDCScope),
	}
	if config.ClientSecret, err = wholeSecret("oidc-client-secret", f.OIDCClientSecretFile, f.OIDCClientSecret); err != nil || f.OIDCCAFile == "" {
		return config, err
	}
	authorities, err := readAuthorities("--oidc-ca-file", f.OIDCCAFile)
	config.Transport = trusting(authorities)
	return config, err
}

func trusting(authorities *x509.CertPool) http.RoundTripper {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: authorities}}
}

func trimmed(values []string) (clean []string) {
	for _, value := range values {
		clean = append(clean, strings.TrimSpace(value))
	}
	return clean
}
