//go:build interop

package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"database/sql"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestSignInThroughARealProviderBehindNginx(t *testing.T) {
	needs := exec.CommandContext(t.Context(), "../../scripts/sign-in-needs")
	needs.Stderr = os.Stderr
	tools, front, data := strings.TrimSpace(string(testkit.Must(needs.Output()))), testkit.FreeAddress(t), t.TempDir()
	public := "https://" + strings.Replace(front, "127.0.0.1", "localhost", 1) + "/tracker"
	issuer := startGlewlwyd(t, tools, public+"/sign-in/oidc/callback")
	secretFile := filepath.Join(t.TempDir(), "secret")
	testkit.Must(0, os.WriteFile(secretFile, []byte("\uFEFFclient-secret\r\n"), 0o600))
	s := serve(t, data, newToken(t, data), "--amqp", testkit.NewVHost(t).URL, "--public-url", public, "--trusted-proxy", "127.0.0.2",
		"--oidc-issuer", issuer, "--oidc-client-id", "tracker", "--oidc-client-secret-file", secretFile, "--oidc-operators", "on-call")
	startNginx(t, tools, front, s.url)

	b := browser.New(t)
	b.AllowError(strings.TrimSuffix(issuer, "/api/oidc") + `|40[14]`)
	browser.Run(b, func(ctx context.Context, _ *chromedp.Target) (cdp.Empty, error) {
		return chromedp.Call(ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	})
	b.Open(public + "/jobs")
	b.Click(`a[href*="/sign-in/oidc"]`)
	b.WaitFor(`document.readyState === "complete" && !!document.querySelector("#username")`)
	b.Type("#username", "maria")
	b.Type("#password", password+"\r")
	b.Click(`button[title^="Continue"]`)
	b.WaitFor(`location.pathname === "/tracker/jobs"`)
	b.WaitText(".connection", "Live")
	s.Get("/audit.csv?action=sign-in").Want(http.StatusOK, ",browser 127.0.0.1,", ",\"operator for ", "OIDC subject")
}

func awaitListener(t *testing.T, address string) {
	testkit.Eventually(t, "a listener on "+address, func() bool {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// startNginx runs the docs' own settings. It calls from 127.0.0.2, so its address differs from the browser's.
func startNginx(t *testing.T, tools, address, upstream string) {
	dir := t.TempDir()
	files, _ := testkit.NewCertificate(t)
	location := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(testkit.Must(os.ReadFile("../../docs/access.md")))[1]
	testkit.Must(0, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `daemon off; master_process off; pid pid; events {}
		http {
			access_log off; client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
			server { listen %s ssl; ssl_certificate %s; ssl_certificate_key %s; proxy_bind 127.0.0.2; %s }
		}`, address, files.CertFile, files.KeyFile, strings.Replace(string(location), "http://127.0.0.1:8080", upstream, 1)), 0o600))
	testkit.StartProcess(t, nil, filepath.Join(tools, "usr/sbin/nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	awaitListener(t, address)
}

// startGlewlwyd returns the issuer of a provider that knows Tracker, and maria of the group on-call.
func startGlewlwyd(t *testing.T, tools, callback string) string {
	dir, address := t.TempDir(), testkit.FreeAddress(t)
	db := testkit.Must(sql.Open("sqlite", filepath.Join(dir, "db")))
	schema := string(testkit.Must(os.ReadFile(filepath.Join(tools, "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3"))))
	testkit.Must(db.ExecContext(t.Context(), strings.Replace(schema, `"picture":{`, `"groups":{"multiple":true,"read":true,"write":true},"picture":{`, 1)))
	testkit.Must(0, db.Close())
	_, port, _ := net.SplitHostPort(address)
	testkit.Must(0, os.WriteFile(filepath.Join(dir, "conf"), fmt.Appendf(nil, `port=%s
		bind_address="127.0.0.1"; external_url="http://%s"; login_url="login.html"; api_prefix="api"; log_mode="console"; log_level="INFO"
		cookie_secure=0; session_key="provider"; admin_scope="g_admin"; profile_scope="g_profile"; hash_algorithm="SHA512"
		static_files_path="%[3]s/webapp/"; user_module_path="%[3]s/usr/lib/glewlwyd/user"; client_module_path="%[3]s/usr/lib/glewlwyd/client"
		user_auth_scheme_module_path="%[3]s/usr/lib/glewlwyd/scheme"; plugin_module_path="%[3]s/usr/lib/glewlwyd/plugin"
		user_middleware_module_path="%[4]s"; database={type="sqlite3"; path="%[4]s/db"}
		static_files_mime_types=({extension=".html"; mime_type="text/html"}, {extension=".css"; mime_type="text/css"},
			{extension=".js"; mime_type="application/javascript"}, {extension=".json"; mime_type="application/json"})
		`, port, address, tools, dir), 0o600))
	testkit.StartProcess(t, nil, filepath.Join(tools, "usr/bin/glewlwyd"), "--config-file", filepath.Join(dir, "conf"))
	awaitListener(t, address)

	api, key := testkit.Caller{T: t, Base: "http://" + address + "/api"}, testkit.Must(rsa.GenerateKey(rand.Reader, 2048))
	quotedPEM := func(kind string, der []byte) []byte {
		return testkit.Must(json.Marshal(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))))
	}
	signIn := func(name, password string) []string {
		answer := api.Post("/auth/", fmt.Sprintf(`{"username":%q,"password":%q}`, name, password), "Content-Type", "application/json")
		cookie, _, _ := strings.Cut(answer.Want(http.StatusOK).Header.Get("Set-Cookie"), ";")
		return []string{"Cookie", cookie, "Content-Type", "application/json"}
	}
	admin := signIn("admin", "password")
	api.Post("/mod/plugin/", fmt.Sprintf(`{"module":"oidc","name":"oidc","display_name":"OIDC","enabled":true,"parameters":{
		"iss":"%s/oidc","jwt-type":"rsa","jwt-key-size":"256","key":%s,"cert":%s,"access-token-duration":3600,"refresh-token-duration":3600,
		"code-duration":600,"refresh-token-rolling":true,"allow-non-oidc":false,"auth-type-code-enabled":true,"auth-type-token-enabled":false,
		"auth-type-id-token-enabled":true,"auth-type-none-enabled":false,"auth-type-password-enabled":false,"auth-type-client-enabled":false,
		"auth-type-refresh-enabled":false,"pkce-allowed":true,"pkce-required":true,"subject-type":"public","allowed-scope":["openid"],
		"email-claim":"mandatory","claims":[{"name":"groups","user-property":"groups","type":"string","mandatory":true}]}}`,
		api.Base, quotedPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), quotedPEM("PUBLIC KEY", testkit.Must(x509.MarshalPKIXPublicKey(key.Public()))),
	), admin...).Want(http.StatusOK)
	api.Post("/client/", fmt.Sprintf(`{"client_id":"tracker","name":"Tracker","confidential":true,"password":"client-secret","enabled":true,"scope":[],
		"redirect_uri":[%q],"authorization_type":["code"],"token_endpoint_auth_method":["client_secret_basic"]}`, callback), admin...).Want(http.StatusOK)
	api.Post("/user/", fmt.Sprintf(`{"username":"maria","email":"maria@example.com","password":%q,"enabled":true,"scope":["openid","g_profile"],
		"groups":["staff","on-call"]}`, password), admin...).Want(http.StatusOK)
	api.Do(http.MethodPut, "/auth/grant/tracker", `{"scope":"openid"}`, signIn("maria", password)...).Want(http.StatusOK)
	return api.Base + "/oidc"
}
