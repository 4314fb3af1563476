package wire

import (
	"cmp"
	"slices"
)

// Window holds a value for each outstanding tag of one channel: publishes that
// await a confirm, or deliveries that await an ack. Its memory follows the
// number outstanding. The zero Window is empty. It is not safe for concurrent use.
type Window[T any] struct {
	entries []windowEntry[T] // in tag order
	head    int              // entries before it are settled, and the one at it is not
	live    int
	last    uint64
}

type windowEntry[T any] struct {
	tag     uint64
	value   T
	settled bool
}

// Add makes a tag outstanding. It adds nothing and reports false unless the tag
// is above 0 and above every tag added since the last Drain.
func (w *Window[T]) Add(tag uint64, value T) bool {
	if tag <= w.last {
		return false
	}
	w.entries = append(w.entries, windowEntry[T]{tag: tag, value: value})
	w.last = tag
	w.live++
	return true
}

// Len returns the number of outstanding tags.
func (w *Window[T]) Len() int { return w.live }

// Has reports whether a tag is outstanding.
func (w *Window[T]) Has(tag uint64) bool {
	i, found := w.find(tag)
	return found && !w.entries[i].settled
}

// All yields the outstanding tags, oldest first. The window must not change meanwhile.
func (w *Window[T]) All(yield func(tag uint64, value T) bool) {
	for _, e := range w.entries[w.head:] {
		if !e.settled && !yield(e.tag, e.value) {
			return
		}
	}
}

// Settle removes a tag and appends its value to dst. With multiple it does so,
// oldest first, for every outstanding tag up to that one, or for all if tag is 0.
// A tag that is not outstanding adds nothing.
func (w *Window[T]) Settle(dst []T, tag uint64, multiple bool) []T {
	if multiple {
		for i := w.head; i < len(w.entries) && (tag == 0 || w.entries[i].tag <= tag); i++ {
			dst = w.remove(dst, i)
		}
	} else if i, found := w.find(tag); found {
		dst = w.remove(dst, i)
	}
	w.compact()
	return dst
}

// Drain appends every outstanding value to dst, and lets tags start again from 1.
func (w *Window[T]) Drain(dst []T) []T {
	dst = w.Settle(dst, 0, true)
	w.last = 0
	return dst
}

func (w *Window[T]) find(tag uint64) (int, bool) {
	if w.live == 0 {
		return 0, false
	}
	// Tags are mostly consecutive, counting from one end or the other.
	end := len(w.entries) - 1
	for _, i := range [...]int{w.head + int(tag-w.entries[w.head].tag), end - int(w.entries[end].tag-tag)} {
		if i >= 0 && i <= end && w.entries[i].tag == tag {
			return i, true
		}
	}
	return slices.BinarySearchFunc(w.entries, tag, func(e windowEntry[T], tag uint64) int { return cmp.Compare(e.tag, tag) })
}

func (w *Window[T]) remove(dst []T, i int) []T {
	e := &w.entries[i]
	if e.settled {
		return dst
	}
	dst = append(dst, e.value)
	*e = windowEntry[T]{tag: e.tag, settled: true}
	w.live--
	return dst
}

// compact drops settled entries once they are the majority, which spreads its cost over them.
func (w *Window[T]) compact() {
	for w.head < len(w.entries) && w.entries[w.head].settled {
		w.head++
	}
	if len(w.entries) <= 2*w.live {
		return
	}
	w.entries, w.head = slices.DeleteFunc(w.entries, func(e windowEntry[T]) bool { return e.settled }), 0
	const keptCapacity = 64
	if cap(w.entries) > 8*w.live+keptCapacity {
		w.entries = append([]windowEntry[T](nil), w.entries...)
	}
}
