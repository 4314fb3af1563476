package ledger

import (
	"bytes"
	"encoding/binary"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	eachByte = 0x0101010101010101
	// caseBits tell a letter's two cases apart, in each byte of a word.
	caseBits = 0x20 * eachByte
	// likeness is how many bytes must look alike before a text is searched exactly.
	likeness = 32
	// exactWindow is how many places are then searched exactly, in a copy.
	exactWindow = 4096
)

// textSearch looks for a text in either ASCII case.
type textSearch struct {
	needle  []byte
	id      message.ID
	lowered []byte
	// inNumbers means that it may be in a header that is not stored as text. numbers is where those are written out.
	inNumbers bool
	numbers   []byte
}

func newTextSearch(text string) *textSearch {
	s := &textSearch{needle: appendLower(nil, []byte(text))}
	s.id, _ = message.ParseID(text) // Other text gives the zero ID, which no message has.
	s.inNumbers = wire.MayBeInNumbers(string(s.needle))
	return s
}

func appendLower(dst, text []byte) []byte {
	for _, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

func (s *textSearch) in(text []byte) bool {
	for at := s.firstLikeness(text); at >= 0; at = s.firstLikeness(text) {
		text = text[at:]
		s.lowered = appendLower(s.lowered[:0], text[:min(len(text), exactWindow+len(s.needle))])
		if bytes.Contains(s.lowered, s.needle) {
			return true
		}
		text = text[min(len(text), exactWindow):]
	}
	return false
}

func (s *textSearch) inProperties(properties []byte) bool {
	if s.inNumbers {
		s.numbers = wire.AppendNumbers(s.numbers[:0], properties)
	}
	return s.in(properties) || s.in(s.numbers)
}

// firstLikeness finds the first place where the needle may start, or returns -1.
// A search is bound by this loop, which tries eight places at once by three of the needle's bytes.
func (s *textSearch) firstLikeness(text []byte) int {
	middle, last := len(s.needle)/2, len(s.needle)-1
	if len(text) <= last {
		return -1
	}
	spread := func(i int) uint64 { return uint64(s.needle[i]) * eachByte }
	wantFirst, wantMiddle, wantLast := spread(0), spread(middle), spread(last)
	places := len(text) - last
	firsts, middles, lasts := text[:places], text[middle:][:places], text[last:][:places]
	for at := 0; at < places; at += 8 {
		if at <= places-8 {
			unlike := (binary.LittleEndian.Uint64(firsts[at:at+8]) ^ wantFirst | (binary.LittleEndian.Uint64(middles[at:at+8]) ^ wantMiddle) |
				(binary.LittleEndian.Uint64(lasts[at:at+8]) ^ wantLast)) &^ caseBits
			if anyZeroByte := (unlike-eachByte)&^unlike&(0x80*eachByte) != 0; !anyZeroByte {
				continue
			}
		}
		for place := at; place < min(at+8, places); place++ {
			if s.looksLike(text[place:]) {
				return place
			}
		}
	}
	return -1
}

func (s *textSearch) looksLike(text []byte) bool {
	for i, c := range s.needle[:min(len(s.needle), likeness)] {
		if text[i]|0x20 != c|0x20 {
			return false
		}
	}
	return true
}
