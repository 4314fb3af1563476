package topology

import (
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// Reaches infers whether a publish goes to a queue, and since when the bindings that take it there are known.
// It follows direct, fanout and topic exchanges, and says no for the rest.
func (m *Map) Reaches(exchange, key string, queue Place) (since message.Instant, reaches bool) {
	if exchange == "" {
		return 0, key == queue.Name
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	since, reaches = m.upstream(queue, func(b Binding) bool { return m.matches(b, key) })[exchange]
	return since, reaches
}

// Sources lists the exchanges that are bound to a queue, directly or through others.
func (m *Map) Sources(queue Place) (exchanges []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for exchange := range m.upstream(queue, m.canInfer) {
		exchanges = append(exchanges, exchange)
	}
	slices.Sort(exchanges)
	return exchanges
}

// Bound lists the queues that an exchange is bound to directly, for each of some exchanges.
func (m *Map) Bound(wanted func(exchange Place) bool) map[Place][]Place {
	m.mu.RLock()
	defer m.mu.RUnlock()
	queues := map[Place][]Place{}
	for to, bindings := range m.into {
		for b := range bindings {
			source := Place{to.VHost, b.Source}
			if listed := queues[source]; !to.IsExchange && wanted(source) && (len(listed) == 0 || listed[len(listed)-1] != to.Place) {
				queues[source] = append(listed, to.Place)
			}
		}
	}
	return queues
}

// upstream finds the exchanges that lead to a queue over the bindings allowed, each with when its oldest path was complete.
func (m *Map) upstream(queue Place, allowed func(Binding) bool) map[string]message.Instant {
	found := map[string]message.Instant{}
	var climb func(Destination, message.Instant)
	climb = func(to Destination, below message.Instant) {
		for b, since := range m.into[to] {
			since = max(since, below)
			if best, seen := found[b.Source]; (!seen || since < best) && allowed(b) {
				found[b.Source] = since
				climb(Destination{Place: Place{queue.VHost, b.Source}, IsExchange: true}, since)
			}
		}
	}
	climb(Destination{Place: queue}, 0)
	return found
}

func (m *Map) typeOf(b Binding) string {
	exchange, known := m.exchanges[Place{b.To.VHost, b.Source}]
	switch {
	case known:
		return exchange.Type
	case b.Source == "amq.direct" || b.Source == "amq.fanout":
		return strings.TrimPrefix(b.Source, "amq.")
	case b.ByHeaders:
		return "headers"
	default:
		// Whatever a key matches as a topic, it reaches through a fanout too and, wildcards apart, a direct exchange.
		return "topic"
	}
}

func (m *Map) canInfer(b Binding) bool {
	kind := m.typeOf(b)
	return kind == "direct" || kind == "fanout" || kind == "topic"
}

func (m *Map) matches(b Binding, key string) bool {
	switch m.typeOf(b) {
	case "fanout":
		return true
	case "direct":
		return b.Key == key
	case "topic":
		return b.Key == key || strings.ContainsAny(b.Key, "*#") && topicMatches(words(b.Key), words(key))
	default:
		return false
	}
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// topicMatches backtracks only to the latest #, so a pattern full of them costs no more than another.
func topicMatches(pattern, key []string) bool {
	p, k, hash, resume := 0, 0, -1, 0
	for k < len(key) {
		switch {
		case p < len(pattern) && pattern[p] == "#":
			hash, resume = p, k
			p++
		case p < len(pattern) && (pattern[p] == "*" || pattern[p] == key[k]):
			p, k = p+1, k+1
		case hash >= 0:
			resume++
			p, k = hash+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word string) bool { return word != "#" })
}
