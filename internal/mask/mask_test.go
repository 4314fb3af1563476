package mask_test

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// In each sample, «» surround what must be hidden. More may be.
func samples() []string {
	return []string{
		`{"user":"ada","password":"«hun\"ter2»","n":12345678901234567890123, "n" : 1.50}`, "\uFEFF{\n \"pass\\u0077ord\" :\n \"«x»\"}",
		`[{"Card Number":"«1»","accessToken":"«abc»","DB_PWD":"«x»","password_confirmation":"«x»","x-api-key":"«k»","cvv2":"«123»"}]`,
		`{"Message":"{\"secret\":\"«a b»\",\"ok\":1}"}`, `{"dateOfBirth":"«1990»"}`,
		`{"fields":[{"name":"password","value":"«x»"},{"name":"city","value":"Oslo"}]}`, `{"id":1,"password":"«cut sho»`,
		"{\"pin\":\"«1»\"}\n{\"pin\":\"«2»\"}", `bad input {"token": «{"a":"}","b":[1]}», "pin": «12», "x": 1}`, `got "{\"password\":\"«a\\\"b»\",\"x\":1}"`,
		`<a><ns:Password Type="«text»">«x<![CDATA[<y>]]>»</ns:Password><b apiKey='«k 1»' c="d"/></a>`, `<password value="«x»"/><b>kept</b>`,
		`<field name="password">«x»</field><add key="api_key" value="«y»"/>`, "Content-Disposition: form-data; name=\"password\"\r\n\r\n«x y»\r\n--b",
		`user=ada&password=«p%40ss+w»&next=1&user%5Bpin%5D=«12»`, `login failed, password=«a&b» for ada`,
		"user: ada\npassword: «two words»\nrole: x", "GET /\nAuthorization: «Basic dXNlcg==»\nCookie: «a=1; b=2»\nHost: x", `wrong API key: «abc» given`,
		`dial amqp://ada:«p@ss»@broker:5672/ refused`,
		`bad card_number=«4111 1111 1111 1111» here`,
		"-----BEGIN RSA PRIVATE KEY-----\nMIIE\n«x»\n-----END RSA PRIVATE KEY-----", `{'password' => '«x»'}`, `invalid token: «a1b2c3»`,
		`[{"value":"«a pin=1»","x":{"pin":"«1»"},"name":"password"},{"value":"Oslo"},{"name":"pin"},{"value":"Oslo","name":"city"}]`,
		"Content-Disposition: form-data; name=\"password\"\r\nContent-Type: text/plain\r\n\r\n«x y»\r\n--b",

		`curl -u ada:«hunter2» https://example.com failed`, `curl --user 'ada:«two words»' -X POST`, `curl --user=ada:«x»`,
		`CREATE USER ada IDENTIFIED BY '«hunter2»'`, `alter user ada identified with mysql_native_password by "«it's»";`,

		// Pairs, in either order.
		`<a><field value="«hunter2»" name="password"/><field value="Oslo" name="city"/><f name='pin' type="a>b" value='«1»'/></a>`,
		`<p><value>«a(b»</value><name>db.password</name></p><p><name>city</name><value>Oslo</value></p><p><name> pin </name><value>«<i>1</i>»</value></p>`,
		`<f name="password" type="s">«<![CDATA[</f>]]><f>a</f>b»</f><f name="city">Oslo</f><pay type="CreditCard">12</pay>`,
		`<key>Password</key> <string>«x»</string><key>City</key><string>Oslo</string>`, `<input value="«x»" type="password">`,
		`<f name="city" value="Oslo"/><f value="«x»" na…`, `<p><value>«x»</value><na…`, `<pin a="«>»" b="«1»">«2»</pin>kept`,
		`[{"value":"Oslo","name":"city"},{"value":"«a}b»","m":{"a":1},"name":"password","cut`, `[{"name":"city","value":"Oslo"},{"id":"a","value":"«x»","name…`,
		`[{"value":"«x»","name":"passw…`, `[{"name":"pin","type":"text","value":"«cut»`, `bad: [{\"value\":\"«x»\",\"name\":\"pin\"}] given`,
		`[{"ParameterValue":"«x»","ParameterKey":"DBPassword"},{"type":"password","value":"«x»"},["X-Api-Key","«x»"],["city","Oslo"]]`,
		`Field(value='«x»', name='pin'), Field(value='Oslo', name='city')`, `[('password', '«x»'), ('pin', «1»), ('city', 'Oslo')]`, `value=«x»&name=password`,
		"env:\n- value: «a (b»\n  name: DB_PASSWORD\n- name: CITY\n  value: Oslo\n- name: PIN\n  tags:\n  - a\n  value: «1»\n",
		`a:2:{s:8:"password";s:1:"«x»";s:3:"pin";i:«1»;}`,

		`{"v":"«x»","k":"pin"}`, "got [{\"value\":\n\"«x»\",\"name\":\n\"pin\"}]", `dump --user ada --password «x» --token --all`, `open ada:«x»@tcp(db:3306)/shop`,

		`[{"op":"replace","path":"/user/password","value":"«x»"},{"op":"replace","path":"/city","value":"Oslo"}]`,
		`[{"field":"password","old":"«x»","new":"«y»"},{"field":"city","old":"Oslo","new":"Lima"}]`, `{"column":"pin","new_val":"«1»","interval":"month"}`,
		`{"pinNumber":"«1»","cvv_code":"«1»","otpCode":"«1»","passwordStr":"«x»","token_string":"«x»","Ocp-Apim-Subscription-Key":"«x»"}`,

		`{"creditCard":"«1»","name":"credit_card","value":"«1»"}`, `wrong password: «connection»`, `wrong password: «notes» given`,
		"user: ada\npassword: «not this one»",

		// Text within text.
		`{"Message":"{\"a\":1,\"pin\":\"«cut»`, `a=1&payload=%7B%22pin%22%3A%22«1»%22%7D&b=%7B%7D`, `next=amqp%3A%2F%2Fu%3A«p»%40h%2`,
		`<a>&lt;pin&gt;«1»&lt;/pin&gt;</a><b c="{&quot;pin&quot;:«1»}">&lt;kept&gt;</b>`,

		"db:\n  password: «|\n    one\n\n    two»\n  user: ada\nsecrets:\n«- a\n- b»\ntoken: «abc»\nusers:\n- pin: «1 2»\n  pwd: '«it''s»'\n  id: 7",
		"id,Card Number\n«1,2\n3,4»", "Content-Disposition: form-data; name=\"secret\"\r\n\r\n«x\r\ny»\r\n--b", `Server=db;Password=«a b»;Pooling=true`,
		`redis://:«x»@cache and postgres://ada:«a/b'c»@db/x`, `{"X-Auth":"«x»"}`, `auth=«Digest»`,

		`{"html":"<p><b>Password:</b> «x»</p>"}`, `headers={Authorization=Token «x», id=7}`, `[["Authorization","«x»"]]`, `{"field":"password","to":"«x»"}`,
		`{"password_digest":"«x»","cvvNumber":"«x»","thetokenvalue":"«x»"}`, "<tr><td>Password</td>\n<td>«x»</td></tr>", "Your password is:\n\n«x»\n",
		`the password for user ada is «x»`, `Your PIN is «x».`, `login with password «x» failed`, `Token «x» has expired`, `**Password:** «x»`, `Password -> «x»`,
		`"«x»" is not a valid password`, `password='it's «x»'`, `password: "a" + "«x»"`, `Cookie: a=1; sid=«x»`, `Authorization: Digest a="b", response="«x»"`,
		`INSERT INTO users (name, password) VALUES ('ada', '«x»')`, `{"columns":["user","password"],"rows":[["ada","«x»"]]}`, `[["user","password"],["ada","«x»"]]`,
		`{"loc":["body","password"],"msg":"short","input":"«x»"}`, `["run","--password","«x»"]`, `setPassword("«x»")`, `map[password:«x» user:ada]`, `{:password=>"«x»"}`,
		"1 validation error for User\npassword\n  String too short [type=string_too_short, input_value='«x»', input_type=str]",
		`Field error in object 'user' on field 'password': rejected value [«x»]; codes`, `GET https://a.example/cb?access_token=«x»&b=1 failed`, `GET /reset/token/«x» failed`,
		"password = \"a\nb: «x»\"\nuser = ada", `InvalidTokenException: bad «x»`, "| user | password |\n|---|---|\n| ada | «x» |", `{"Passwort":"«x»"}`, `password：«x»`, `{"id":"db_password","value":"«x»"}`, `{"value":"«x»","type":"access_token"}`, `Cookie sid=«x»`, `auth «x»`,
		"[secrets]\ndb = «x»", "Authorization: Bearer\n «x»", `/data/password: «x»`, `bad "/token": "«x»"`,
		"boom\n\tat login(password='«x»')",

		// The value comes first.
		`«x» is your one-time passcode.`, `Use «x» as your password`, `Invalid value «x» for parameter client_secret`, `«x» is not a valid API key`,
		`Duplicate entry '«x»' for key 'users.api_token'`, `Incorrect string value: '«x»' for column 'password' at row 1`, `Cast failed for value "«x»" at path "pin"`,

		"Cannot deserialize value of type `int` from String \"«x»\": not a valid value\n at [Source: (String); line: 1] (through reference chain: com.shop.User[\"pin\"])",
		`config["password"] = "«x»"`,

		// The name is further away.
		`{"columnnames":["id","password"],"columnvalues":[1,"«x»"]}`, `{"schema":{"fields":[{"name":"id"},{"name":"pin"}]},"data":[[1,"«x»"]]}`,
		`{"Name":{"S":"password"},"Value":{"S":"«x»"}}`, `{"answer":"«x»","field":{"name":"password","type":"text"}}`,
		`{"sql":"UPDATE u SET password = ? WHERE id = ?","bindings":["«x»",7]}`, `{"template":"Login {User} with {Password}","args":["ada","«x»"]}`,

		`GET https://a.example/b?sv=2020&sig=«abc» 403`, `GET https://a.example/b?key=«abc»`, `https://a.example/b?a=1&X-Amz-Signature=«abc»&c=d`,
		`{"pw":"«x»","userpass":"«x»","dbpwd":"«x»"}`, `user=ada&pw=«x»`, `Your verification code is «x»`, `{"resetCode":"«x»","recovery_codes":["«x»"]}`,
		`https://a.example/reset-password?t=«x»`, `https://a.example/password/reset?t=«x»`, `https://a.example/reset-password#«x»`,
	}
}

func rules(t testing.TB) mask.Rules {
	r, err := mask.New([]string{" date_of_birth, email", ""})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func plain(sample string) string { return strings.NewReplacer("«", "", "»", "").Replace(sample) }

// shown is a body as its reader sees it.
func shown(r mask.Rules, body string) string {
	secrets := r.Of()
	secrets.LearnContent(message.Content{Body: []byte(body)})
	return secrets.Field("", body)
}

func TestNoPlantedValueIsShown(t *testing.T) {
	planted := regexp.MustCompile(`«([^»]*)»`)
	wrappers := map[string]func(string) string{
		"alone": func(text string) string { return text },
		"in a string": func(text string) string {
			quoted, _ := json.Marshal(map[string]string{"note": text})
			return string(quoted)
		},
		"in an error": func(text string) string { return fmt.Sprintf("cannot handle %q: timeout", text) },
		"in a form":   func(text string) string { return "a=" + url.PathEscape(text) },
		"in markup":   func(text string) string { return "<a>" + html.EscapeString(text) + "</a>" },
	}
	for _, sample := range samples() {
		// Each value gets a mark of its own at both ends, so that no other's mask can hide it.
		n := 0
		text := planted.ReplaceAllStringFunc(sample, func(value string) string {
			n++
			if value = plain(value); len(value) == 1 {
				return fmt.Sprint("Zq9hush", n)
			}
			return fmt.Sprint("Zq9hush", n, value, "Zq9hush", n+50)
		})
		for name, wrap := range wrappers {
			if got := shown(rules(t), wrap(text)); strings.Contains(got, "hush") {
				t.Errorf("%s, %s\n got %s", text, name, got)
			}
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, text := range []string{
		`{"type":"credit_card","value":129.90}`, `charge credit card: gateway timed out`, `read secret: permission denied`, `check credentials: Connection refused`,
		`bad card number: too short`, `expected <nil> (value: 5`, `auth: user ada is unknown`, `token: expired`, "invalid token, try again\n\tat a.b(c)",
		`docker run -u 1000:1000 shop`, `the order is identified by its number`,
		`{"value":12,"unit":"kg"}`, `a=100%&b=%41`, `refresh token: connection refused`, `PasswordResetException: no such user`, `http://host:80/a@b`,
		`{"spin":3,"max_tokens":100,"has_password":true,"secret":null,"password":"","bypass":"no","secretary":"Ada"}`,
		`order 4111111111111112 at 1798859040000000 costs 0.4111111111111111`, `card 4242 declined`, "", `{"name":"Frying pan","cents":1299}`,
		`SyntaxError: Unexpected token '<', "<!DOCTYPE "... is not valid JSON`, `token expired for order 48213`, `password authentication failed for user "ada"`,
		`Post "https://auth.example.com/oauth/token": dial tcp 10.0.0.1:443: connection refused`, `token endpoint returned 503`, `KeyError: 'password'`,
		`open /run/secrets/db: no such file or directory`, `NOT_FOUND - no queue 'password-reset' in vhost '/'`, `{"error":"invalid_token","order":7}`,
		"java.lang.IllegalStateException: stock is 0\n\tat com.shop.auth.TokenService.refresh(TokenService.java:42)\n\tat a.B.c(B.java:1)",
		"System.TimeoutException: PSP took 30 s\r\n   at Shop.Pay.Run(String token, CancellationToken ct) in C:\\Pay.cs:line 42\r\n",
		`{"eventName":"PasswordChanged","routingKey":"user.password","user":7}`, `password must be at least 8 characters`, `Token bucket exhausted`,
		`{"service":"auth","name":"Chocolate cookie","cents":250}`, "Error: boom\n    at async TokenStore.get (/app/auth/token.js:10:5)",
		`Authorization failed for order 1234: insufficient funds`, `Credit card declined: do_not_honor by issuer`, `[auth] login failed for 42`,
		`This is your password reset link`, `ORD-48213 was declined: token expired`, `GET /a?key=orders&code=404`, `etag 1B2M2Y8AsgTpgAmY7Ph3pw== is stale`,
		`{"task":"reset_password","args":[7]}`, `{"sql":"UPDATE u SET city = ?","bindings":["Oslo"]}`,
		`missing required field 'token' in request`, `fetch token: dial tcp 10.0.0.1:443: i/o timeout`,
	} {
		if got := shown(mask.Rules{}, text); got != text {
			t.Errorf("%s\n got %s", text, got)
		}
	}
}

func TestHowMuchIsHidden(t *testing.T) {
	for _, sample := range []string{
		`{"user":"ada", "password" : "«hun\"ter2»","n":12345678901234567890123, "n" : 1.50}`, `{"Message":"{\"secret\":\"«a b»\",\"ok\":1}"}`,
		`cannot handle {"pin":"«1»","order":7}: timeout`, `<a><password>«x»</password><b apiKey='«k 1»' c="d"/></a>`, `User(password='«x»', id=7)`,
		"user: ada\npassword: «two words»\nrole: x", "db:\n  password: «|\n    one\n\n    two»\n  user: ada", `headers={Authorization=«Token 9944b0, id=7}»`,
		"Oops: password=«a\nb»\n\tat a.b(c)\nCaused by: java.io.IOException: reset", `GET https://a.example/?token=«abc» gave 503`,
		`dial amqp://ada:«p@ss»@broker:5672/ refused`, `sent Bearer «abcdefghijklmnop1234» and «eyJhbGciOiJIUzI1NiJ9.e30.c2ln»`, `sent Basic «YWRhOng=» for the Basic plan`,
		`charge «378282246310005» and «5555-5555-5555-4444» 12/28 declined`, "«3782 822463 10005», «4111\u00a01111\u00a01111\u00a01111» and «4111+1111+1111+1111»",
		`[{"name":"pin","value":"«1»"},{"name":"city","value":"Oslo"},["Authorization","«x»"],["Accept","json"]]`, `{"data":"«eyJwaW4iOiIxMjM0In0=»","b":"aGVsbG8gd29ybGQh"}`,
		`{"a":"was «Sommer2027»!","password":"«Sommer2027»","b":"x«SOMMER2027»x","«Sommer2027»":1,"c":"«Sommer2»...","d":"Sommer"}`, `{"cvv":"«123»","a":"«123», not 1234"}`,
		`{"a":"Authorization: «Token 9944b09199»","b":"«9944b09199» failed"}`, `{"pwd":"«a b&c»","url":"/x?q=«a b&c»"}`,
		`«482913» is your PIN`, `{"pwd":"«Sommer2027»","a":"bad «U29tbWVyMjAyNw»=="}`, `{"fields":[{"name":"pin","value":"«1»"}],"value":12,"rows":[1]}`,
	} {
		want := regexp.MustCompile(`«[^»]*»`).ReplaceAllString(sample, mask.Hidden)
		for _, text := range []string{plain(sample), want} {
			if got := shown(rules(t), text); got != want {
				t.Errorf("%s\n got %s\nwant %s", text, got, want)
			}
		}
	}
	for text, want := range map[string]string{
		`{"pin":1234,"credentials":{"a":["bcd"]},"n":4111111111111111,"m":[1234,"bcd"]}`: `{"pin":"[masked]","credentials":"[masked]","n":"[masked]","m":["[masked]","[masked]"]}`,
		`{"a":"\u003cpin\u003e1\u003c/pin\u003e"}`:                                       `{"a":"<pin>[masked]</pin>"}`,
		`{"pwd":"a b&c","url":"/x?q=a+b%26c"}`:                                           `{"pwd":"[masked]","url":"/x?q=[masked]"}`,
		"\x81\xa8password\xa7hunter2":                                                    mask.Hidden,
		"\x1f\x8b\x08\x00cut short":                                                      mask.Hidden,
		"c\x00v\x00v\x00=\x001\x00":                                                      mask.Hidden,
		"i\x00d\x00=\x001\x00":                                                           "i\x00d\x00=\x001\x00",
		"\x08\x01\x12\x104111111111111111\x18":                                           mask.Hidden,
	} {
		if got := shown(rules(t), text); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestHeaders(t *testing.T) {
	var headers wire.Table
	if err := json.Unmarshal([]byte(`{"Authorization":"x","n":7,"pin":1,"deep":[{"token":"x","a":"b"},{"value":"x","name":"pin"}],"error":"bad pwd=x"}`), &headers); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(mask.Rules{}.Of().Properties(wire.Properties{Headers: headers}).Headers)
	if want := `{"Authorization":"[masked]","n":7,"pin":"[masked]","deep":[{"token":"[masked]","a":"b"},{"value":"[masked]","name":"pin"}],"error":"bad pwd=[masked]"}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if text, _ := headers.Get("Authorization").Text(); text != "x" {
		t.Error("the original was changed")
	}
}

func TestNamesThatWouldMaskNothingAreRefused(t *testing.T) {
	for _, name := range []string{"customer.email", "*mail", "--"} {
		if _, err := mask.New([]string{name}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

// The cost of a byte must not grow with the number of repeats.
func BenchmarkRepeats(b *testing.B) {
	for _, unit := range []string{"pin=a&", "<pin ", "token:a ", "://", "=", `\`, "4111 ", "eyJ-", `a="`, "<pin a='>", "[", ": ", ">=", "token:token",
		"{value:", "<value>", `<a b="pin">`, "<key>pin", "- ", "\n- ", "a=%41", "&lt;", `("`, "pin:\n", "a://b:c/", "Basic ", `{"value":`, "value=a ", ";pin=", `<pin a=">" `, "<a", "\x00cpi", "a:'", "--a", ":@tcp(", "token ", "'a' pin is ", "pin='a' b=", "{\"a\"", "[[1,", "<pin>a</pin>", "pin\n", "a,b\n", "/token/", "pin: a\nb: ", "\"pin\" ", "?key=", "?key=&", "a 'pin' ", "1 is a pin ", "value 1 for "} {
		for _, repeats := range []int{1000, 100_000} {
			text := strings.Repeat(unit, repeats)
			b.Run(fmt.Sprint(unit, repeats), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					shown(mask.Rules{}, text)
				}
			})
		}
	}
}

func FuzzText(f *testing.F) {
	for _, sample := range samples() {
		f.Add(plain(sample))
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := rules(t)
		shown(r, text)
		if masked := r.Text(text); json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`) && !json.Valid([]byte(masked)) {
			t.Errorf("%s became %s", text, masked)
		}
		// What is shown must not depend on the secret.
		wrapped, _ := json.Marshal(map[string]string{"password": "x" + text})
		if got := r.Text(string(wrapped)); !strings.HasSuffix(got, `":"[masked]"}`) {
			t.Errorf("%s became %s", wrapped, got)
		}
	})
}

func BenchmarkJSON(b *testing.B) {
	body := []byte(`{"lines":[` + strings.Repeat(`{"sku":"A-1234","name":"a kettle","cents":1299},`, 20) + `{}],"password":"x"}`)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		shown(mask.Rules{}, string(body))
	}
}

// The ledger's writer does this for each dead letter that has an error.
func BenchmarkDeadLetter(b *testing.B) {
	const failure = "java.lang.IllegalStateException: gateway timed out after 30 s for order 48213"
	trace := failure + strings.Repeat("\n\tat org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer.run(SimpleMessageListenerContainer.java:1225)", 40)
	properties, _ := wire.Properties{Headers: wire.Table{{Key: "x-exception-stacktrace", Value: wire.String(trace)}}}.Append(nil)
	content := message.Content{Properties: properties, Body: []byte(`{"lines":[` + strings.Repeat(`{"sku":"A-1234","name":"a kettle","cents":1299},`, 20) + `{}]}`)}
	for b.Loop() {
		mask.Rules{}.Of(failure).LearnContent(content)
	}
}
