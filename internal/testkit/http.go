package testkit

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Caller makes HTTP requests that fail its test if they get no answer. It follows no redirects.
type Caller struct {
	T testing.TB
	// Base is what paths are added to.
	Base string
	// Token, if set, is sent as a bearer token.
	Token string
}

// Answer is a whole HTTP response.
type Answer struct {
	t       testing.TB
	request string
	Status  int
	Header  http.Header
	Body    string
}

// Get asks for a path, with headers as names and values in turn.
func (c Caller) Get(path string, headers ...string) Answer {
	c.T.Helper()
	return c.Do(http.MethodGet, path, "", headers...)
}

// Post sends a body.
func (c Caller) Post(path, body string, headers ...string) Answer {
	c.T.Helper()
	return c.Do(http.MethodPost, path, body, headers...)
}

// Do makes any request.
func (c Caller) Do(method, path, body string, headers ...string) Answer {
	c.T.Helper()
	answer, err := c.Try(method, path, strings.NewReader(body), headers...)
	if err != nil {
		c.T.Fatal(err)
	}
	return answer
}

// Try is Do for a request that may get no answer, or a part of one. Any goroutine may call it.
func (c Caller) Try(method, path string, body io.Reader, headers ...string) (Answer, error) {
	r, err := http.NewRequestWithContext(c.T.Context(), method, c.Base+path, body)
	if err != nil {
		return Answer{}, err
	}
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(r)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{c.T, method + " " + path, response.StatusCode, response.Header, string(text)}, err
}

// Want fails the test unless the answer has the status, and its body or the error in it has every one of the words.
func (a Answer) Want(status int, words ...string) Answer {
	a.t.Helper()
	if a.Status != status {
		a.t.Fatalf("%s: got %d, want %d: %.1000s", a.request, a.Status, status, a.Body)
	}
	var failure struct{ Error string }
	_ = json.Unmarshal([]byte(a.Body), &failure) // Most bodies are something else.
	for _, word := range words {
		if !strings.Contains(a.Body, word) && !strings.Contains(failure.Error, word) {
			a.t.Errorf("%s: no %q in %.1000s", a.request, word, a.Body)
		}
	}
	return a
}

// Decode reads the JSON of a successful answer.
func Decode[T any](a Answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.Want(http.StatusOK).Body), &value); err != nil {
		a.t.Fatalf("%s: %v in %.1000s", a.request, err, a.Body)
	}
	return value
}
