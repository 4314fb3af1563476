package mask_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/wire"
)

// In each sample, «» surround what must be hidden.
func samples() []string {
	return []string{
		`{"user":"ada","password":"«hun\"ter2»","n":12345678901234567890123, "n" : 1.50}`, "\uFEFF{\n \"pass\\u0077ord\" :\n \"«x»\"}",
		`[{"Card Number":"«1»","accessToken":"«abc»","DB_PWD":"«x»","password_confirmation":"«x»","x-api-key":"«k»","cvv2":"«123»"}]`,
		`{"Message":"{\"secret\":\"«a b»\",\"ok\":1}"}`, `{"note":"paid with «4111 1111 1111 1111» today","dateOfBirth":"«1990»"}`,
		`{"fields":[{"name":"password","value":"«x»"},{"name":"city","value":"Oslo"}]}`, `{"id":1,"password":"«cut sho»`,
		"{\"pin\":\"«1»\"}\n{\"pin\":\"«2»\"}", `bad input {"token": «{"a":"}","b":[1]}», "pin": «12», "x": 1}`, `got "{\"password\":\"«a\\\"b»\",\"x\":1}"`,
		`<a><ns:Password Type="«text»">«x<![CDATA[<y>]]>»</ns:Password><b apiKey='«k 1»' c="d"/></a>`, `<password value="«x»"/><b>kept</b>`,
		`<field name="password">«x»</field><add key="api_key" value="«y»"/>`, "Content-Disposition: form-data; name=\"password\"\r\n\r\n«x y»\r\n--b",
		`user=ada&password=«p%40ss+w»&next=1&user%5Bpin%5D=«12»`, `card=«4111+1111+1111+1111»&x=1`, `login failed, password=«a&b» for ada`,
		"user: ada\npassword: «two words»\nrole: x", "GET /\nAuthorization: «Basic dXNlcg==»\nCookie: «a=1; b=2»\nHost: x", `wrong API key: «abc» given`,
		`dial amqp://ada:«p@ss»@broker:5672/ refused`, `sent Bearer «abcdefghijklmnop1234» and «eyJhbGciOiJIUzI1NiJ9.e30.c2ln»`,
		`charge «378282246310005» and «5555-5555-5555-4444» 12/28 declined`, `bad card_number=«4111 1111 1111 1111» here`,
		"«-----BEGIN RSA PRIVATE KEY-----\nMIIE\n»-----END RSA PRIVATE KEY-----", `{'password' => '«x»'}`, `invalid token: «a1b2c3»`,
		`[{"value":"«a pin=1»","x":{"pin":"«1»"},"name":"password"},{"value":"Oslo"},{"name":"pin"},{"value":"Oslo","name":"city"}]`,
		"Content-Disposition: form-data; name=\"password\"\r\nContent-Type: text/plain\r\n\r\n«x y»\r\n--b",

		// Pairs, in either order.
		`<a><field value="«hunter2»" name="password"/><field value="Oslo" name="city"/><f name='pin' type="a>b" value='«1»'/></a>`,
		`<p><value>«a(b»</value><name>db.password</name></p><p><name>city</name><value>Oslo</value></p><p><name> pin </name><value>«<i>1</i>»</value></p>`,
		`<f name="password" type="s">«<![CDATA[</f>]]><f>a</f>b»</f><f name="city">Oslo</f><pay type="CreditCard">12</pay>`,
		`<key>Password</key> <string>«x»</string><key>City</key><string>Oslo</string>`, `<input value="«x»" type="password">`,
		`<f name="city" value="Oslo"/><f value="«x»" na`, `<p><value>«x»</value><na`, `<pin a="«>»" b="«1»">«2»</pin>kept`,
		`[{"value":"Oslo","name":"city"},{"value":"«a}b»","m":{"a":1},"name":"password","cut`, `[{"name":"city","value":"Oslo"},{"id":"a","value":"«x»","name`,
		`[{"value":"«x»","name":"passw`, `[{"name":"pin","type":"text","value":"«cut»`, `bad: [{\"value\":\"«x»\",\"name\":\"pin\"}] given`,
		`[{"ParameterValue":"«x»","ParameterKey":"DBPassword"},{"type":"password","value":"«x»"},["X-Api-Key","«x»"],["city","Oslo"]]`,
		`Field(value='«x»', name='pin'), Field(value='Oslo', name='city')`, `[('password', '«x»'), ('pin', «1»), ('city', 'Oslo')]`, `value=«x»&name=password`,
		"env:\n- value: «a (b»\n  name: DB_PASSWORD\n- name: CITY\n  value: Oslo\n- name: PIN\n  tags:\n  - a\n  value: «1»\n",
		`a:2:{s:8:"password";s:1:"«x»";s:3:"pin";i:«1»;}`,

		`{"v":"«x»","k":"pin"}`, "got [{\"value\":\n\"«x»\",\"name\":\n\"pin\"}]", `dump --user ada --password «x» --token --all`, `open ada:«x»@tcp(db:3306)/shop`,

		`[{"op":"replace","path":"/user/password","value":"«x»"},{"op":"replace","path":"/city","value":"Oslo"}]`,
		`[{"field":"password","old":"«x»","new":"«y»"},{"field":"city","old":"Oslo","new":"Lima"}]`, `{"column":"pin","new_val":"«1»","interval":"month"}`,
		`{"pinNumber":"«1»","cvv_code":"«1»","otpCode":"«1»","passwordStr":"«x»","token_string":"«x»","Ocp-Apim-Subscription-Key":"«x»"}`,

		// A way to pay is no secret, and nor is the cause of an error.
		`{"type":"credit_card","value":129.90}`, `<pay method="credit card"><amount>5</amount></pay><p><type>CreditCard</type><value>12</value></p>`,
		`{"creditCard":"«1»","name":"credit_card","value":"«1»"}`, `charge credit card: gateway timed out`, `read secret: permission denied`,
		`check credentials: Connection refused`, `bad card number: too short`, `wrong password: «connection»`, `wrong password: «notes» given`,
		"user: ada\npassword: «not this one»",

		// Text within text.
		`{"Message":"{\"a\":1,\"pin\":\"«cut»`, `a=1&payload=«%7B%22pin%22%3A%221%22%7D»&b=%7B%7D`, `next=«amqp%3A%2F%2Fu%3Ap%40h%2»`,
		`<a>«&lt;pin&gt;1&lt;/pin&gt;»</a><b c="{«&quot;pin&quot;:1}»">&lt;kept&gt;</b>`,

		"db:\n  password: «|\n    one\n\n    two»\n  user: ada\nsecrets:\n«- a\n- b»\ntoken: «abc»\nusers:\n- pin: «1 2»\n  pwd: '«it''s»'\n  id: 7",
		"id,Card Number\n«1,2\n3,4»", "Content-Disposition: form-data; name=\"secret\"\r\n\r\n«x\r\ny»\r\n--b", `Server=db;Password=«a b»;Pooling=true`,
		`redis://:«x»@cache and postgres://ada:«a/b'c»@db/x`, `sent Basic «YWRhOng=» for the Basic plan`, `{"X-Auth":"«x»"}`, `auth=«Digest»`,
		"«3782 822463 10005», «4111\u00a01111\u00a01111\u00a01111» and «4111 - 1111 - 1111 - 1111»",

		`expected <nil> (value: 5`, `auth: user ada is unknown`, `token: expired`, "invalid token, try again\n\tat a.b(c)", `{"value":12,"unit":"kg"}`, `a=100%&b=%41`,
		`refresh token: connection refused`, `PasswordResetException: no such user`, `Unexpected token: <`, `http://host:80/a@b`,
		`{"password_changed_at":"2027","spin":3,"max_tokens":100,"token_type":"x","has_password":true,"secret":null,"password":"","bypass":"no"}`,
		`order 4111111111111112 at 1798859040000000 costs 0.4111111111111111`, `card 4242 declined`, "",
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

func TestText(t *testing.T) {
	for _, sample := range samples() {
		parts := strings.Split(sample, "«")
		for i := 1; i < len(parts); i++ {
			_, after, _ := strings.Cut(parts[i], "»")
			parts[i] = mask.Hidden + after
		}
		want := strings.Join(parts, "")
		for _, text := range []string{plain(sample), want} {
			if got := string(rules(t).Body([]byte(text))); got != want {
				t.Errorf("%s\n got %s\nwant %s", text, got, want)
			}
		}
	}
	for text, want := range map[string]string{
		`{"pin":1234,"credentials":{"a":["b"]},"n":4111111111111111}`:          `{"pin":"[masked]","credentials":"[masked]","n":"[masked]"}`,
		`{"a":"\u003cpin\u003e1\u003c/pin\u003e"}`:                             `{"a":"<pin>[masked]</pin>"}`,
		`{"value":{"a":[1]},"name":"pin"}`:                                     `{"value":"[masked]","name":"pin"}`,
		`{"a":"\u003cpin\u003e1\u003c/pin\u003e","b":"{\u0022pin\u0022:12\u00`: `{"a":"<pin>[masked]</pin>","b":"{\"pin\":\"[masked]\"`,
		"\x81\xa8password\xa7hunter2":                                          mask.Hidden,
		"\xff\xfec\x00v\x00v\x00=\x001\x00":                                    mask.Hidden,
		"\xff\xfei\x00d\x00=\x001\x00":                                         "\xff\xfei\x00d\x00=\x001\x00",
		"\x1f\x8b\x08\x00cut short":                                            mask.Hidden,
		"t\x00o\x00k\x00e\x00n\x00=\x00x\x00":                                  mask.Hidden,
		"\x08\x01\x12\x104111111111111111\x18":                                 "\x08\x01\x12\x10[masked]\x18",
	} {
		if got := string(rules(t).Body([]byte(text))); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestHeaders(t *testing.T) {
	var headers wire.Table
	if err := json.Unmarshal([]byte(`{"Authorization":"x","n":7,"pin":1,"deep":[{"token":"x","a":"b"},{"value":"x","name":"pin"}],"error":"bad pwd=x"}`), &headers); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(mask.Rules{}.Properties(wire.Properties{Headers: headers}).Headers)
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
		"{value:", "<value>", `<a b="pin">`, "<key>pin", "- ", "\n- ", "a=%41", "&lt;", `("`, "pin:\n", "a://b:c/", "Basic ", `{"value":`, "value=a ", ";pin=", `<pin a=">" `, "<a", "\x00cpi", "a:'", "--a", ":@tcp("} {
		for _, repeats := range []int{1000, 100_000} {
			text := strings.Repeat(unit, repeats)
			b.Run(fmt.Sprint(unit, repeats), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					mask.Rules{}.Body([]byte(text))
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
		r.Body([]byte(text))
		if masked := r.Text(text); json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`) && !json.Valid([]byte(masked)) {
			t.Errorf("%s became %s", text, masked)
		}
		// What is shown must not depend on the secret.
		wrapped, _ := json.Marshal(map[string]string{"password": "x" + text})
		if got := r.Text(string(wrapped)); got != `{"password":"[masked]"}` {
			t.Errorf("%s became %s", wrapped, got)
		}
	})
}

func BenchmarkJSON(b *testing.B) {
	body := []byte(`{"lines":[` + strings.Repeat(`{"sku":"A-1234","name":"a kettle","cents":1299},`, 20) + `{}],"password":"x"}`)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		mask.Rules{}.Body(body)
	}
}
