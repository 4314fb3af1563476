package web_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

const clientSecret = "client-secret"

type object = map[string]any

// provider is a small OpenID Connect provider that insists on PKCE, and signs whatever claims a test asks for.
type provider struct {
	url string
	key *ecdsa.PrivateKey
	// grants holds each unspent code's request.
	grants sync.Map
}

func newProvider(t *testing.T) *provider {
	p := &provider{key: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	routes := http.NewServeMux()
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	p.url = server.URL
	routes.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{
			"issuer": p.url, "authorization_endpoint": p.url + "/authorize", "token_endpoint": p.url + "/token", "jwks_uri": p.url + "/keys", "userinfo_endpoint": p.url + "/userinfo",
			"id_token_signing_alg_values_supported": []string{"ES256"}, "scopes_supported": []string{"openid", "email", "groups"},
		})
	})
	routes.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: p.key.Public()}}})
	})
	routes.HandleFunc("/favicon.ico", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		testkit.Must(fmt.Fprintf(w, `<!DOCTYPE html><a id="allow" href="%s">Allow</a>`, html.EscapeString(p.grant(r.URL.Query(), `{}`))))
	})
	// The access token is what userinfo is to say.
	routes.HandleFunc("/userinfo", func(w http.ResponseWriter, r *http.Request) {
		info := object{"sub": "u7"}
		testkit.Must(0, json.Unmarshal([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), &info))
		reply(w, http.StatusOK, info)
	})
	routes.HandleFunc("/token", p.exchange)
	return p
}

func (p *provider) config() tracker.OIDC {
	return tracker.OIDC{
		Issuer: p.url, ClientID: "tracker", ClientSecret: clientSecret,
		Admins: []string{"cn=root,dc=example"}, Operators: []string{"on-call"}, Viewers: []string{"staff"},
	}
}

// grant returns where the browser goes next. The claims replace those of an operator named maria.
func (p *provider) grant(asked url.Values, claims string) string {
	code := rand.Text()
	asked.Set("claims", claims)
	p.grants.Store(code, asked)
	return asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
}

func (p *provider) exchange(w http.ResponseWriter, r *http.Request) {
	grant, _ := p.grants.LoadAndDelete(r.FormValue("code"))
	asked, _ := grant.(url.Values)
	if _, secret, _ := r.BasicAuth(); secret != clientSecret || asked.Get("code_challenge_method") != "S256" || asked.Get("scope") != "openid email groups" ||
		asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) || asked.Get("redirect_uri") != r.FormValue("redirect_uri") {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	claims, changes := object{
		"iss": p.url, "aud": "tracker", "sub": "u7", "exp": time.Now().Add(time.Hour).Unix(), "nonce": asked.Get("nonce"),
		"email": "maria@example.com", "email_verified": true, "groups": []string{"staff", "on-call"}, "userinfo": object{},
	}, object{}
	testkit.Must(0, json.Unmarshal([]byte(asked.Get("claims")), &changes))
	maps.Copy(claims, changes)
	key := p.key
	if claims["another_key"] == true {
		key = testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	signed := testkit.Must(testkit.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)).Sign(testkit.Must(json.Marshal(claims))))
	reply(w, http.StatusOK, object{"access_token": string(testkit.Must(json.Marshal(claims["userinfo"]))), "token_type": "Bearer", "id_token": testkit.Must(signed.CompactSerialize())})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	testkit.Must(0, json.NewEncoder(w).Encode(body))
}
