package message

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// learnEvery is how many new causes a queue has between two searches for rules. One with fewer keeps them all apart.
	learnEvery = 100
	// minGathered is how many causes a rule must gather.
	minGathered = 50
	// A queue that still has this many causes gets bolder rules: for common capitalised words, then for common words
	// and quoted names, and last for whatever is left.
	manyCauses, tooManyCauses, maxCauses = 300, 1000, 2000
)

// CauseLearner finds the rules for one queue's causes. Cause takes out what looks like a value. A name looks like
// any other word, and shows itself only by varying among causes that are otherwise alike.
type CauseLearner struct {
	Rules CauseRules
	// groups has the cause of each group, and about how many legs it has.
	groups map[string]sighting
	added  int
}

type sighting struct {
	legs  int
	batch int64
}

// Gather is Rules.Gather for a cause that some legs of a batch have. It may add rules first. A batch may come again.
func (l *CauseLearner) Gather(cause string, legs int, batch int64) string {
	group := l.Rules.Gather(cause)
	if l.groups == nil {
		l.groups = map[string]sighting{}
	}
	known, seen := l.groups[group]
	if !seen {
		l.added++
	}
	if known.batch != batch {
		legs += known.legs
	}
	l.groups[group] = sighting{max(legs, known.legs), batch}
	if l.added < learnEvery {
		return group
	}
	l.learn()
	return l.Rules.Gather(cause)
}

func (l *CauseLearner) learn() {
	l.added = 0
	l.elect(nameRules(l.causes()), minGathered, false)
	for _, stage := range []struct {
		from     int
		wildcard string
		varies   func(t token, share float64) bool
	}{
		{0, someWords, func(t token, share float64) bool { return t.plain && share <= 0.01 }},
		{manyCauses, someWords, func(t token, share float64) bool {
			return t.plain && (share <= 0.01 || share <= 0.2 && isCapitalised(t))
		}},
		{tooManyCauses, someWords, func(t token, share float64) bool { return t.plain && share <= 0.04 }},
		{tooManyCauses, anyText, func(_ token, share float64) bool { return share <= 0.01 }},
	} {
		if len(l.groups) >= stage.from {
			l.blankOut(stage.wildcard, stage.varies)
		}
	}
	l.joinFirstNames()
	if len(l.groups) >= maxCauses {
		l.gatherRest()
	}
}

// causes gives each group's tokens, in a fixed order.
func (l *CauseLearner) causes() (causes []stretch) {
	for _, cause := range slices.Sorted(maps.Keys(l.groups)) {
		causes = append(causes, tokensOf(cause))
	}
	return causes
}

// blankOut puts a wildcard for each word that varies, given the share of the causes that have it, and adds the results that many agree on.
func (l *CauseLearner) blankOut(wildcard string, varies func(t token, share float64) bool) {
	causes, having := l.causes(), map[string]int{}
	for _, tokens := range causes {
		for i, t := range tokens {
			if !slices.ContainsFunc(tokens[:i], func(earlier token) bool { return earlier.text == t.text }) {
				having[t.text]++
			}
		}
	}
	votes := map[string]int{}
	for _, tokens := range causes {
		votes[ruleText(tokens, wildcard, func(i int) bool {
			return varies(tokens[i], float64(having[tokens[i].text])/float64(max(len(causes), learnEvery)))
		})]++
	}
	l.elect(votes, minGathered, wildcard == anyText)
}

// joinFirstNames mends rules that were learnt while every name began alike: "for Maria ‹…›", "for Omar ‹…›" and so on.
func (l *CauseLearner) joinFirstNames() {
	const minJoined = 8
	votes := map[string]int{}
	for cause := range l.groups {
		if !IsGathered(cause) {
			continue
		}
		tokens := tokensOf(cause)
		votes[ruleText(tokens, someWords, func(i int) bool {
			beside := i > 0 && tokens[i-1].text == someWords || i+1 < len(tokens) && tokens[i+1].text == someWords
			return tokens[i].text == someWords || beside && mayBeInName(tokens[i])
		})]++
	}
	l.elect(votes, minJoined, false)
}

// elect adds the rules that have enough votes. One that has no word of its own would take any short error, and is passed over.
func (l *CauseLearner) elect(votes map[string]int, least int, bold bool) {
	maps.DeleteFunc(votes, func(text string, n int) bool {
		return n < least || !IsGathered(text) || !strings.ContainsFunc(strings.ReplaceAll(text, anyText, ""), unicode.IsLetter)
	})
	for _, text := range slices.SortedFunc(maps.Keys(votes), func(a, b string) int { return cmp.Or(votes[b]-votes[a], cmp.Compare(a, b)) }) {
		l.add(CauseRule{Text: text}, bold)
	}
}

// gatherRest bounds a queue's groups when its errors have nothing in common.
func (l *CauseLearner) gatherRest() { l.add(CauseRule{Text: anyText}, true) }

// add adds a rule. A bold one spares the largest groups that there are.
func (l *CauseLearner) add(rule CauseRule, bold bool) {
	// A second rule of one text would add to the first one's group.
	if slices.ContainsFunc(l.Rules, func(r CauseRule) bool { return r.Text == rule.Text }) {
		return
	}
	taken := slices.DeleteFunc(slices.Collect(maps.Keys(l.groups)), func(cause string) bool { return !rule.takes(cause) })
	slices.SortFunc(taken, func(a, b string) int { return cmp.Or(l.weight(b)-l.weight(a), cmp.Compare(a, b)) })
	for _, cause := range taken {
		if bold && l.weight(cause) > 1 && len(rule.Except) < learnEvery {
			rule.Except = append(rule.Except, cause)
		} else {
			delete(l.groups, cause)
		}
	}
	l.groups[rule.Text] = sighting{}
	l.Rules = append(slices.Clip(l.Rules), rule) // Others may be reading the old list.
}

func (l *CauseLearner) weight(cause string) int {
	if IsGathered(cause) {
		return max(l.groups[cause].legs, minGathered)
	}
	return l.groups[cause].legs
}

func isCapitalised(t token) bool {
	r, _ := utf8.DecodeRuneInString(t.text)
	return unicode.IsUpper(r)
}

func isCaseless(t token) bool {
	r, _ := utf8.DecodeRuneInString(t.text)
	return unicode.Is(unicode.Lo, r)
}

// ruleText writes a cause with a wildcard for each run of tokens that vary.
func ruleText(tokens []token, wildcard string, varies func(i int) bool) string {
	var text strings.Builder
	width := 0 // of what the last wildcard stands for
	for i, t := range tokens {
		if !varies(i) {
			width = 0
		} else if width += t.width; width == t.width || wildcard == someWords && width > wildWidth {
			t.text, width = wildcard, t.width
		} else {
			continue
		}
		if t.spaced {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}
