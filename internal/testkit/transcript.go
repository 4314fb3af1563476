package testkit

import (
	"bytes"
	"strings"
	"sync"
)

// Transcript is a buffer that may be read while it is written.
type Transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (tr *Transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.buffer.Write(p)
}

func (tr *Transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.buffer.String()
}

// Excerpts gives the first place at which a text has each of some words, with what is round it.
// A regular expression for that takes minutes over megabytes under the race detector.
func Excerpts(text string, words ...string) (found []string) {
	for _, word := range words {
		if at := strings.Index(text, word); at >= 0 {
			found = append(found, text[max(at-120, 0):min(at+len(word)+40, len(text))])
		}
	}
	return found
}
