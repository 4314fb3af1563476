package wire

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWindowMatchesAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w Window[uint64]
		var model []uint64
		var last uint64
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, step := range rapid.SliceOfN(rapid.Uint64Range(0, 2), 1, 8).Draw(t, "steps") {
					if last += step; w.Add(last, last) != (step > 0) {
						t.Fatalf("Add(%d) after a step of %d", last, step)
					} else if step > 0 {
						model = append(model, last)
					}
				}
			},
			"settle": func(t *rapid.T) {
				tag, multiple := rapid.Uint64Range(0, last+1).Draw(t, "tag"), rapid.IntRange(0, 4).Draw(t, "kind") == 4
				spared := func(n uint64) bool { return n != tag && (!multiple || tag != 0 && n > tag) }
				want := slices.DeleteFunc(slices.Clone(model), spared)
				model = slices.DeleteFunc(model, func(n uint64) bool { return !spared(n) })
				if got := w.Settle(nil, tag, multiple); !slices.Equal(got, want) {
					t.Fatalf("settled %v, want %v", got, want)
				}
			},
			"": func(t *rapid.T) {
				var got []uint64
				for tag := range w.All {
					got = append(got, tag)
				}
				if !slices.Equal(got, model) || w.Len() != len(model) {
					t.Fatalf("holds %v, want %v", got, model)
				}
			},
		})
		if got := w.Drain(nil); !slices.Equal(got, model) || !w.Add(1, 1) {
			t.Fatalf("drained %v, want %v and a fresh start", got, model)
		}
	})
}

func TestWindowStaysSmallBehindAStuckTag(t *testing.T) {
	var w Window[int]
	for tag := uint64(1); tag <= 100_000; tag++ {
		if w.Add(tag, 0); tag > 11 {
			w.Settle(nil, tag-10, false)
		}
	}
	if w.Len() != 11 || cap(w.entries) > 100 {
		t.Errorf("%d outstanding in room for %d", w.Len(), cap(w.entries))
	}
}
