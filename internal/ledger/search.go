package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/message"
)

// maxSkimmedBlocks is the widest spread of a page's contents that is skimmed. Beyond it, its messages are read one by one.
const maxSkimmedBlocks = 16

// textSearch looks for a text in any case.
type textSearch struct {
	needle []byte
	// cased means that the needle has letters with cases beyond ASCII.
	cased bool
	id    message.ID

	lowered, block []byte
	skimmed        map[int64]skimmedBlock
}

// newTextSearch returns nil if there is nothing to look for.
func newTextSearch(text string) *textSearch {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	s := &textSearch{skimmed: map[int64]skimmedBlock{}}
	s.id, _ = message.ParseID(text) // Other text gives the zero ID, which no message has.
	s.cased = strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && unicode.SimpleFold(r) != r })
	s.needle = bytes.Clone(s.lower([]byte(text)))
	return s
}

// lower returns text in lower case, valid until the next call.
func (s *textSearch) lower(text []byte) []byte {
	if s.cased {
		return bytes.ToLower(text)
	}
	// Eight bytes at a time, since a search is otherwise bound by this loop.
	const ones = 0x0101010101010101
	s.lowered = append(append(s.lowered[:0], text...), 0, 0, 0, 0, 0, 0, 0)
	for rest := s.lowered; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		low := word & (0x7f * ones)
		upper := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ word & (0x80 * ones)
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
	}
	return s.lowered[:len(text)]
}

func (s *textSearch) in(text []byte) bool { return bytes.Contains(s.lower(text), s.needle) }

func (s *textSearch) inDescription(item *Item) bool {
	in := func(text string) bool { return text != "" && s.in([]byte(text)) }
	return item.ID == s.id || in(item.MessageID) || in(item.CorrelationID) || in(item.RoutingKey) || in(item.Exchange) ||
		slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return in(leg.Queue) }) ||
		slices.ContainsFunc(item.Events, func(e message.Event) bool { return in(e.Reason) })
}

// mayMatchPage rules out most pages of a text search without decoding them, by skimming their bytes and their blocks.
func (m *matcher) mayMatchPage(ctx context.Context, number pageNumber, encoded []byte) (bool, error) {
	s := m.text
	// Changing case beyond ASCII needs whole characters, which a block's edge or a page's numbers may not give.
	if s == nil || s.cased || s.in(encoded) || !s.id.IsZero() && bytes.Contains(encoded, s.id[:]) {
		return true, nil
	}
	extents, err := selectAll(ctx, m.contents.q, func(e *[2]int64) []any { return []any{&e[0], &e[1]} },
		"SELECT first, last FROM spans WHERE page = ? AND last > first", number)
	if err != nil || len(extents) == 0 {
		return false, err
	}
	first, last := extents[0][0]/blockSize, (extents[0][1]-1)/blockSize
	if last-first >= maxSkimmedBlocks {
		return true, nil
	}
	var edge []byte
	for number := first; number <= last; number++ {
		block, err := m.skim(ctx, number)
		if err != nil || block.mayHave || bytes.Contains(append(edge, block.head...), s.needle) {
			return true, err
		}
		edge = append(edge[:0], block.tail...)
	}
	return false, nil
}

// skimmedBlock keeps a block's ends, where the needle may lie across two.
type skimmedBlock struct {
	mayHave    bool
	head, tail string
}

func (m *matcher) skim(ctx context.Context, number int64) (skimmedBlock, error) {
	s := m.text
	if known, ok := s.skimmed[number]; ok {
		return known, nil
	}
	block, err := m.contents.unpack(ctx, number, s.block)
	if errors.Is(err, ErrNotFound) || len(s.needle) > blockSize {
		return skimmedBlock{mayHave: true}, nil // Its contents have moved to kept.
	} else if err != nil {
		return skimmedBlock{}, err
	}
	s.block = block
	lowered, end := s.lower(block), min(len(s.needle), len(block))
	skimmed := skimmedBlock{bytes.Contains(lowered, s.needle), string(lowered[:end]), string(lowered[len(lowered)-end:])}
	if len(s.skimmed) > 4*maxSkimmedBlocks {
		clear(s.skimmed)
	}
	if len(block) == blockSize {
		s.skimmed[number] = skimmed
	}
	return skimmed, nil
}
