//go:build long

package wiretap

import (
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

// A consumer with no prefetch limit, which answers nothing.
func TestBacklogOfMillions(t *testing.T) {
	s := newScript(t)
	client, broker := s.open()
	testkit.OK(t, client.SetDeadline(time.Now().Add(10*testkit.Timeout)), broker.SetDeadline(time.Now().Add(10*testkit.Timeout)))
	pass(client, broker, consuming(1))
	go func() { _, _ = io.Copy(io.Discard, client) }()
	var tag uint64
	heapAfter := func(deliveries uint64) int64 {
		for tag < deliveries {
			var frames []byte
			for range 1024 {
				tag++
				frames = delivering(frames, 1, tag, binary.BigEndian.AppendUint64(nil, tag))
			}
			broker.say(frames)
		}
		testkit.Eventually(t, "the deliveries", func() bool { return s.proxy.Connections()[0].Delivered == int64(tag) })
		testkit.OK(t, s.ledger.Sync(t.Context()))
		return liveHeap() >> 20
	}
	atLimit, after := heapAfter(openLimit+settledLimit), heapAfter(2*openLimit)
	if t.Logf("the heap is %d MiB after one million and %d MiB after two", atLimit, after); after > atLimit+32 || after > 300 {
		t.Error("memory grows with the backlog")
	}
	if !slices.ContainsFunc(s.gaps(), func(gap ledger.Gap) bool { return strings.Contains(gap.Reason, "over a million") }) {
		t.Errorf("the gaps are %+v", s.gaps())
	}
}
