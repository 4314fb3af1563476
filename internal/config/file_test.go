package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/testkit"
)

func testFlags() map[string]reflect.Type {
	return map[string]reflect.Type{
		"amqp": reflect.TypeFor[[]string](), "name": reflect.TypeFor[string](), "data": reflect.TypeFor[Path](),
		"read-only": reflect.TypeFor[bool](), "backup-keep": reflect.TypeFor[*int](), "log-level": reflect.TypeFor[slog.Level](),
		"no-content": reflect.TypeFor[pattern.List](),
	}
}

// read loads a text as if every feature were built.
func read(t *testing.T, dir, text string) (*File, error) {
	path := filepath.Join(dir, "tracker.yaml")
	testkit.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path, testFlags())
}

func patterns(texts ...string) pattern.List { return testkit.Must(pattern.ParseList(texts)) }

// descriptorSet has one file, which is empty.
const descriptorSet = "\x0a\x09\x0a\x07a.proto"

const everySection = `
ignore: [celeryev, 'reply.*']
keys:
  order: [body.order.id, header.order-id]
protobuf: [shop.binpb]
teams:
  payments:
    queues: &pay ['pay*', '*?vhost=payments']
    exchanges: *pay
    operators: [pay-oncall]
    viewers: support
    notify:
      - {url: 'https://hooks.example.com/pay', format: json}
queues:
  - match: ['payout*', '!payout.test']
    alert: {dead-count: 1:50}
    approval: {above: 100}
    retry: []
  - match: 'pay*'
    alert: {dead-count: '5:500', stuck: off}
    retry: [{cause: '*PSP timeout*', after: [5m, 1d]}]
    error-headers: {cause: x-error, queue: x-original-queue, drop: [x-retry-count]}
environments:
  - {name: prod-us, url: 'https://tracker.us.example.com', token-file: us}
`

func TestSectionsAndTheFirstMatch(t *testing.T) {
	dir := t.TempDir()
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "us"), []byte("\uFEFFs3cret\r\n"), 0o600))
	for _, bad := range [][2]string{{"", "no such file"}, {`syntax = "proto3";`, "--descriptor_set_out"}} {
		if bad[0] != "" {
			testkit.OK(t, os.WriteFile(filepath.Join(dir, "shop.binpb"), []byte(bad[0]), 0o600))
		}
		if _, err := read(t, dir, everySection); !strings.Contains(fmt.Sprint(err), "tracker.yaml:5: protobuf") || !strings.Contains(fmt.Sprint(err), bad[1]) {
			t.Errorf("%q gave %v", bad[0], err)
		}
	}
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "shop.binpb"), []byte(descriptorSet), 0o600))
	s := testkit.Must(read(t, dir, everySection)).Sections
	pay, headers := patterns("pay*", "*?vhost=payments"), &ErrorHeaders{"x-error", "x-original-queue", []string{"x-retry-count"}}
	if diff := cmp.Diff(Sections{
		Ignore:       patterns("celeryev", "reply.*"),
		Keys:         map[KeyName][]KeySource{"order": {{Body: []string{"order", "id"}}, {Header: "order-id"}}},
		Protobuf:     DescriptorSets{{Path(filepath.Join(dir, "shop.binpb")), []byte(descriptorSet)}},
		Teams:        map[string]Team{"payments": {pay, pay, []string{"pay-oncall"}, []string{"support"}, []Receiver{{URL: "https://hooks.example.com/pay", Format: "json"}}}},
		Queues:       s.Queues,
		Environments: Environments{{"prod-us", "https://tracker.us.example.com", "s3cret", Path(filepath.Join(dir, "us"))}},
	}, s); diff != "" {
		t.Error(diff)
	}
	for queue, want := range map[string]QueueSettings{
		"payout":      {Thresholds{"dead-count": "1:50", "stuck": "off"}, &Approval{100}, []RetryRule{}, headers},
		"payout.test": {Thresholds{"dead-count": "5:500", "stuck": "off"}, nil, []RetryRule{{Cause: pattern.Glob{"", "PSP timeout", ""}, After: []time.Duration{5 * time.Minute, 24 * time.Hour}}}, headers},
		"mail":        {Alert: Thresholds{}},
	} {
		if diff := cmp.Diff(want, s.Queue("/", queue)); diff != "" {
			t.Errorf("%s: %s", queue, diff)
		}
	}
	other := testkit.Must(read(t, dir, strings.NewReplacer("celeryev", "events", "100", "10").Replace(everySection))).Sections
	if changed := other.Changed(&s); !slices.Equal(changed, []string{"ignore", "queues"}) {
		t.Errorf("changed: %q", changed)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name: no\ndata: ledger\nread-only: true\nbackup-keep: 10\nlog-level: warn\nignore:\n  - événements\n"
	dir := t.TempDir()
	want := testkit.Must(read(t, dir, clean))
	if got := fmt.Sprintf("%v %v %v %v %v", want.Flags["name"], want.Flags["data"], want.Flags["read-only"], want.Flags["backup-keep"].Elem(), want.Flags["log-level"]); got != "no "+filepath.Join(dir, "ledger")+" true 10 WARN" {
		t.Fatal(got)
	}
	for _, text := range []string{
		"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, "\n", " \t\n"),
		testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		testkit.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"---\n" + clean + "...\n", clean + "---\n# nothing\n", clean + "queues:\n#  - match: a\n", strings.TrimSpace(clean),
		strings.Replace(clean, "true", "Yes", 1), strings.Replace(clean, "true", "'on'", 1), strings.Replace(clean, "10", "010", 1), strings.Replace(clean, "\n  -", "", 1),
	} {
		if got, err := read(t, dir, text); err != nil || got.ChangedFlags(want) != nil || got.Sections.Changed(&want.Sections) != nil {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "# nothing\n", "---\n", "\uFEFF\r\n"} {
		if got, err := read(t, dir, text); err != nil || len(got.Flags) > 0 {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestMistakesNameTheLineAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"ignroe: [a]":                        `2: the key "ignroe" is unknown; the nearest valid name is "ignore"`,
		"READ_ONLY: true":                    `2: the key "READ_ONLY" is unknown; the nearest valid name is "read-only"`,
		"queues:\n- match: a\n  approve: {}": `4: queues: the key "approve" is unknown; the nearest valid name is "approval"`,
		"amqp://a:s3cret@b: c":               "2: this key is unknown",
		"ignore: [a]\nignore: [b]":           `3: the key "ignore" is already set on line 2`,
		"read-only: s3cret":                  "2: read-only: expected true or false",
		"backup-keep: s3cret":                "2: backup-keep: expected a whole number",
		"amqp: {url: s3cret}":                "2: amqp: expected a list",
		"amqp: [[s3cret]]":                   "2: amqp: expected one value",
		"amqp: *s3cret":                      "2: a value that starts with * or & needs quotes",
		"amqp: &s3cret":                      "2: amqp: the value is missing",
		"amqp: !s3cret":                      "2: amqp: a value that starts with ! needs quotes",
		"data: #s3cret":                      "2: data: the value is missing",
		"data: ~/ledger":                     "2: data: expected a path",
		"ignore:\n- a\n- *.dlq":              "4: a value that starts with * or & needs quotes",
		"ignore: &a ['a']\namqp: *a\nno-content: ['a', *s3cret]": "4: a value that starts with * or & needs quotes",
		"ignore: &a ['a']\namqp: *a\nno-content: ['a', *.b]":     "4: a value that starts with * or & needs quotes",
		"data:\u00a0a\namqp: b":                                  "2: this line has a no-break space",
		"ignore: [a, *.dlq]":                                     "2: a value that starts with * or & needs quotes",
		"ignore:\n- !scratch.*":                                  "3: ignore: a value that starts with ! needs quotes",
		"ignore:\n- ! scratch":                                   "3: ignore: a value that starts with ! needs quotes",
		"ignore: [a, !b]":                                        "2: a value that starts with ! needs quotes",
		"ignore: [a?vhost=b]":                                    "quotes",
		"ignore:\n\t- a":                                         "3: YAML is indented with spaces",
		"ignore:\n- a\n- 'b?vhots=c'":                            `4: ignore: the pattern "b?vhots=c" has the option`,
		"no-content: cards, payroll":                             "2: no-content: expected a list",
		"no-content:\n  -cards\n  -payroll":                      "3: no-content: expected a list",
		"ignore: [caf\xe9]":                                      "2: invalid",
		"---\nignore: [a]":                                       "2: a second YAML document",
		"queues: [{match: a}]":                                   "2: queues: this rule has a match and no setting",
		"queues: [{approval: {above: 1}}]":                       `2: queues: "match" is missing`,
		"queues:\n- match: a\n  approval:":                       "4: queues.approval: the value is missing",
		"queues: [{match: a, alert: {b: 1}}]":                    `2: queues.alert: "b" is not an alert`,
		"queues: [{match: a, retry: [{cause: b}]}]":              `2: queues.retry: "after" is missing`,
		"keys: {order: [orderId]}":                               `2: keys: "orderId" must be like body.`,
		"keys: {'a:b': [body.c]}":                                "2: keys: a key's name",
		"teams: {a: {viewers: [b]}}":                             "2: teams: a team needs queues",
		"teams: {a: {queues: b, notify: [{url: s3cret}]}}":       "2: teams.notify: the webhook's URL",
		"environments: [{name: a, url: 'https://a:s3cret@b'}]":   "2: environments: url must",
		"environments: [{name: a, url: 'https://b'}]":            "2: environments: give one of token and token-file",
		"queues: [&a {match: a, retry: [&b {cause: a, after: [&c 1s" + strings.Repeat(", *c", 999) + "]}" + strings.Repeat(", *b", 999) + "]}" + strings.Repeat(", *a", 999) + "]": "more than 200000 values",
	} {
		if _, err := read(t, t.TempDir(), "name: a\n"+text+"\n"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q gave %.300v, want %q", text, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everySection)
	f.Add("ignore: &a [*a]\n---\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		if strings.Contains(text, "-file") && text != everySection {
			return // It could name any file on the machine.
		}
		if _, err := read(t, dir, text); err != nil && !strings.Contains(err.Error(), dir) {
			t.Fatalf("the error does not name the file: %v", err)
		}
	})
}
