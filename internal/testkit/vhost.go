package testkit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// VHost is an empty vhost that belongs to one test. Its methods fail that test,
// so call them from the test's own goroutine.
type VHost struct {
	// Name is the vhost's name.
	Name string
	// URL is its AMQP URL, for a user who may do anything.
	URL string
	// Addr is the broker's host and port.
	Addr string
	// ManagementURL is the management API's root, with credentials.
	ManagementURL string

	t      testing.TB
	client client
}

// Permissions holds RabbitMQ's three patterns; an empty one allows nothing.
type Permissions struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// NewVHost makes a vhost on the shared broker, and deletes it when the test ends.
func NewVHost(t testing.TB) *VHost {
	t.Helper()
	v := newVHost(t, fromMain(t, brokerVariable), fromMain(t, managementVariable))
	t.Cleanup(func() { v.Management(http.MethodDelete, "vhosts/"+v.Name, nil, nil) })
	t.Cleanup(v.disconnect)
	return v
}

func newVHost(t testing.TB, brokerURL, managementURL string) *VHost {
	t.Helper()
	broker, err := url.Parse(brokerURL)
	must(t, "read the broker's URL", err)
	name := uniqueName("test")
	broker.Path = "/" + name
	v := &VHost{Name: name, URL: broker.String(), Addr: broker.Host, ManagementURL: managementURL, t: t}
	v.Management(http.MethodPut, "vhosts/"+name, struct{}{}, nil)
	v.permit(broker.User.Username(), Permissions{".*", ".*", ".*"})
	return v
}

// URLVia is URL with another host and port, such as a relay's or a wire tap's.
func (v *VHost) URLVia(addr string) string { return strings.Replace(v.URL, v.Addr, addr, 1) }

// Version is the broker's version, such as "3.10.8".
func (v *VHost) Version() string {
	v.t.Helper()
	return fmt.Sprint(v.connection().Properties["version"])
}

// AddUser makes a user with the given permissions here and management tags,
// and returns its name and its AMQP URL.
func (v *VHost) AddUser(permissions Permissions, tags ...string) (name, amqpURL string) {
	v.t.Helper()
	name, password := uniqueName("user"), rand.Text()
	v.Management(http.MethodPut, "users/"+name, map[string]string{"password": password, "tags": strings.Join(tags, ",")}, nil)
	v.permit(name, permissions)
	return name, fmt.Sprintf("amqp://%s:%s@%s/%s", name, password, v.Addr, v.Name)
}

// SetPolicy applies a policy to the queues and exchanges that match pattern.
func (v *VHost) SetPolicy(name, pattern string, definition map[string]any) {
	v.t.Helper()
	v.Management(http.MethodPut, "policies/"+v.Name+"/"+url.PathEscape(name),
		map[string]any{"pattern": pattern, "definition": definition, "apply-to": "all"}, nil)
}

// Management calls the management API at a path below /api/, with request and
// response as JSON; either may be nil.
func (v *VHost) Management(method, path string, request, response any) {
	v.t.Helper()
	doing := method + " /api/" + path
	var body bytes.Buffer
	if request != nil {
		must(v.t, doing, json.NewEncoder(&body).Encode(request))
	}
	ctx, cancel := bounded()
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, method, v.ManagementURL+"/api/"+path, &body)
	must(v.t, doing, err)
	call.Header.Set("Content-Type", "application/json")
	call.Close = true // An idle connection would count as leaked goroutines.
	answer, err := http.DefaultClient.Do(call)
	must(v.t, doing, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(v.t, doing, err)
	if answer.StatusCode >= http.StatusMultipleChoices {
		v.t.Fatalf("%s: %s: %s", doing, answer.Status, text)
	}
	if response != nil {
		must(v.t, doing, json.Unmarshal(text, response))
	}
}

func (v *VHost) permit(user string, permissions Permissions) {
	v.t.Helper()
	v.Management(http.MethodPut, "permissions/"+v.Name+"/"+user, permissions, nil)
}

func uniqueName(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:10]) }
