package testkit

import (
	"bytes"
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
