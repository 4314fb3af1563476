package consumer

import (
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// tagBook keeps a broker's books: what each outstanding tag was answered with.
type tagBook struct {
	answers        map[uint64]string
	frames, faults int
}

func (b *tagBook) Err() error { return nil }

func (b *tagBook) Reject(tag uint64, _ bool) error { return b.settle(tag, tag, "reject") }

func (b *tagBook) Ack(tag uint64, multiple bool) error {
	if multiple {
		return b.settle(1, tag, "ack")
	}
	return b.settle(tag, tag, "ack")
}

func (b *tagBook) settle(from, to uint64, answer string) error {
	b.frames++
	if b.answers[to] != "" {
		b.faults++ // a broker closes the channel over this
	}
	for tag := from; tag <= to; tag++ {
		if b.answers[tag] == "" {
			b.answers[tag] = answer
		}
	}
	return nil
}

func TestEachDeliveryGetsItsOwnAnswerOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		book, want := &tagBook{answers: map[uint64]string{}}, map[uint64]string{}
		a := &answers{channel: book}
		var delivered uint64
		answer := func(name string, send func(uint64) error) func(*rapid.T) {
			return func(t *rapid.T) {
				tag := rapid.Uint64Range(0, delivered+1).Draw(t, "tag")
				valid := tag > 0 && tag <= delivered && want[tag] == ""
				if err := send(tag); valid != (err == nil) {
					t.Fatalf("%s of %d gave %v", name, tag, err)
				}
				if valid {
					want[tag] = name
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(*rapid.T) { delivered++; a.expect(delivered) },
			"ack":     answer("ack", a.ack),
			"reject":  answer("reject", a.reject),
			"linger":  func(*rapid.T) { a.flush() },
		})
		a.expect(delivered + 1)
		a.close()
		if late := a.ack(delivered + 1); !errors.Is(late, errStopped) || book.faults > 0 || !maps.Equal(book.answers, want) {
			t.Fatalf("the broker has %v with %d faults, want %v; a late ack gave %v", book.answers, book.faults, want, late)
		}
	})
}

func TestAcksShareFrames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		book := &tagBook{answers: map[uint64]string{}}
		a := &answers{channel: book}
		for tag := range uint64(100) {
			a.expect(tag + 1)
		}
		for tag := range uint64(60) {
			_ = a.ack(tag + 1)
		}
		time.Sleep(ackLinger) // on synctest's clock
		synctest.Wait()
		if len(book.answers) != 60 || book.frames != 2 {
			t.Errorf("%d acks went in %d frames", len(book.answers), book.frames)
		}
	})
}
