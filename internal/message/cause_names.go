package message

import (
	"slices"
	"strings"
)

// A name is made of few characters or common words, and so is not rare piece by piece. It shows as a place in a
// sentence that is filled in many ways, which begin and end differently and have no phrase in common.

const (
	// contextWidth is how much on each side tells one place from another, and phraseWidth the least that makes a phrase.
	contextWidth, phraseWidth = 4, 11
	widestName                = 3 * wildWidth
	// Of the pairs of names, at most this share begin alike or end alike, and this share have a phrase in common.
	// More than that are a few faults, each with its own words.
	maxSameEnd, maxSamePhrase = 1.0 / 5, 1.0 / 14
)

// stretch is some neighbouring tokens of a cause.
type stretch []token

func (s stretch) String() string {
	var text strings.Builder
	for _, t := range s {
		if t.spaced {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}

func (s stretch) width() (width int) {
	for _, t := range s {
		width += t.width
	}
	return width
}

// first is the shortest start that has a width, or all of the stretch.
func (s stretch) first(width int) stretch {
	for i, t := range s {
		if width -= t.width; width <= 0 {
			return s[:i+1]
		}
	}
	return s
}

// last is the shortest end that has a width, or all of the stretch.
func (s stretch) last(width int) stretch {
	for i, t := range slices.Backward(s) {
		if width -= t.width; width <= 0 {
			return s[i:]
		}
	}
	return s
}

// nameRules gives the text of each rule that blanks out names, and how many of the causes agree on it.
func nameRules(causes []stretch) map[string]int {
	type sentence struct {
		fixed []stretch
		// names has, for each gap between the fixed parts, what every cause has there.
		names [][]stretch
	}
	sentences := map[string]*sentence{}
	for i, marked := range markNames(causes) {
		fixed, names := splitAt(causes[i], marked)
		if len(names) == 0 {
			continue
		}
		key := withWildcards(fixed, func(int) int { return 1 })
		if sentences[key] == nil {
			sentences[key] = &sentence{fixed, make([][]stretch, len(names))}
		}
		// A cause that has wildcards already can give one text with another number of gaps.
		if s := sentences[key]; len(s.names) == len(names) {
			for gap, name := range names {
				s.names[gap] = append(s.names[gap], name)
			}
		}
	}
	votes := map[string]int{}
	for _, s := range sentences {
		// A place is known by little, so it may have names in one sentence and a fault's words in another.
		if !slices.ContainsFunc(s.names, func(names []stretch) bool { return !areNames(names) }) {
			votes[withWildcards(s.fixed, func(gap int) int { return wildcardsFor(s.names[gap]) })] += len(s.names[0])
		}
	}
	return votes
}

// markNames says of each token of each cause whether it is in a place that names fill.
func markNames(causes []stretch) [][]bool {
	type place struct{ before, after string }
	type filling struct{ cause, from, to int }
	befores, afters, common := make([][]string, len(causes)), make([][]string, len(causes)), map[place]int{}
	for c, cause := range causes {
		for i := range len(cause) + 1 {
			before, after := cause[:i].last(contextWidth).String(), cause[i:].first(contextWidth).String()
			befores[c], afters[c] = append(befores[c], before), append(afters[c], after)
			common[place{before: before}]++
			common[place{after: after}]++
		}
	}
	places, marked := map[place][]filling{}, make([][]bool, len(causes))
	for c, cause := range causes {
		marked[c] = make([]bool, len(cause))
		for from := range cause {
			before := befores[c][from]
			if common[place{before: before}] < minGathered {
				continue
			}
			for to, width := from+1, 0; to <= len(cause) && mayBeInName(cause[to-1]) && befores[c][to] != before; to++ {
				if width += cause[to-1].width; width > widestName {
					break
				}
				if after := afters[c][to]; common[place{after: after}] >= minGathered && !slices.Contains(afters[c][from+1:to], after) {
					places[place{before, after}] = append(places[place{before, after}], filling{c, from, to})
				}
			}
		}
	}
	for _, fillings := range places {
		var distinct []stretch
		seen := map[string]bool{}
		for i := 0; i < len(fillings) && len(fillings) >= minGathered; i++ {
			f := fillings[i]
			if text := causes[f.cause][f.from:f.to].String(); !seen[text] {
				seen[text], distinct = true, append(distinct, causes[f.cause][f.from:f.to])
			}
		}
		if !areNames(distinct) {
			continue
		}
		for _, f := range fillings {
			for i := f.from; i < f.to; i++ {
				marked[f.cause][i] = true
			}
		}
	}
	return marked
}

func mayBeInName(t token) bool {
	return t.plain && (isCapitalised(t) || isCaseless(t) || t.text == someWords || t.width == katakanaWidth)
}

// areNames reports whether there are many, and whether they differ as names do.
func areNames(names []stretch) bool {
	if len(names) < minGathered {
		return false
	}
	return alike(names, func(name stretch) []stretch { return []stretch{name[:1]} }) <= maxSameEnd &&
		alike(names, func(name stretch) []stretch { return []stretch{name[len(name)-1:]} }) <= maxSameEnd &&
		alike(names, func(name stretch) (phrases []stretch) {
			for i := range name {
				if phrase := name[i:].first(phraseWidth); phrase.width() >= phraseWidth {
					phrases = append(phrases, phrase)
				}
			}
			return phrases
		}) <= maxSamePhrase
}

// alike is the share of the others that have a name's commonest piece, on average. A wildcard is like nothing else.
func alike(names []stretch, piecesOf func(stretch) []stretch) float64 {
	pieces, having := make([][]string, len(names)), map[string]int{}
	for i, name := range names {
		for _, piece := range piecesOf(name) {
			if text := piece.String(); !IsGathered(text) && !slices.Contains(pieces[i], text) {
				pieces[i] = append(pieces[i], text)
				having[text]++
			}
		}
	}
	others := 0
	for _, own := range pieces {
		most := 1
		for _, piece := range own {
			most = max(most, having[piece])
		}
		others += most - 1
	}
	return float64(others) / float64(len(names)*(len(names)-1))
}

// wildcardsFor leaves room for a name half as long again as most, and for no more, which could be another fault's words.
func wildcardsFor(names []stretch) int {
	widths := make([]int, len(names))
	for i, name := range names {
		widths[i] = name.width()
	}
	slices.Sort(widths)
	return (widths[len(widths)*3/4]*3/2 + wildWidth - 1) / wildWidth
}

// splitAt cuts a cause into its marked runs and what lies round them. Each fixed part but the last ends with a wildcard.
func splitAt(cause stretch, marked []bool) (fixed, names []stretch) {
	var part stretch
	for i := 0; i < len(cause); {
		from := i
		for i < len(cause) && marked[i] == marked[from] {
			i++
		}
		if !marked[from] {
			part = slices.Clip(cause[from:i])
			continue
		}
		fixed, names = append(fixed, append(part, token{text: someWords, spaced: cause[from].spaced})), append(names, cause[from:i])
		part = nil
	}
	return append(fixed, part), names
}

func withWildcards(fixed []stretch, count func(gap int) int) string {
	var text strings.Builder
	for i, part := range fixed {
		if i > 0 {
			text.WriteString(strings.Repeat(someWords, count(i-1)-1))
		}
		text.WriteString(part.String())
	}
	return text.String()
}
