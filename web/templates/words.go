package templates

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

const noData = "no data"

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count is "1 message" or "2,000 messages".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

func size(bytes int) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// percent rounds down, so that a rate with one failure in it never reads as 100%.
func percent(rate float64) string {
	const roundingError = 1e-6
	return strconv.FormatFloat(math.Floor(rate*10_000+roundingError)/100, 'f', -1, 64) + "%"
}

func duration(d time.Duration) string {
	in := func(unit time.Duration, name string) string {
		amount := float64(d) / float64(unit)
		if amount < 10 {
			return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + name
		}
		return fmt.Sprintf("%.0f %s", amount, name)
	}
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < time.Second:
		return in(time.Millisecond, "ms")
	case d < 2*time.Minute:
		return in(time.Second, "s")
	case d < 2*time.Hour:
		return in(time.Minute, "min")
	case d < 48*time.Hour:
		return in(time.Hour, "h")
	default:
		return in(24*time.Hour, "days")
	}
}

func seconds(s float64) string { return duration(time.Duration(s * float64(time.Second))) }

// shown makes a stranger's text safe to read: at most limit bytes, valid UTF-8,
// and with the characters that would hide or reorder their neighbours spelled out.
func shown(text string, limit int) string {
	if len(text) > limit {
		for cut := limit; limit > 0 && cut-limit < utf8.UTFMax && !utf8.RuneStart(text[limit]); {
			limit--
		}
		text = text[:limit] + "…"
	}
	var safe strings.Builder
	for _, r := range text {
		if unicode.Is(unicode.Bidi_Control, r) || unicode.IsControl(r) && !strings.ContainsRune("\n\r\t", r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// line is a stranger's text where there is room for one line of it.
func line(text string) string {
	const limit = 300
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return shown(first, limit)
}

// passage is a stranger's text where there is room for a stack trace.
func passage(text string) string {
	const limit = 16 << 10
	return shown(text, limit)
}

// sentence starts an error's text with a capital and ends it with a stop.
func sentence(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	if width == 0 {
		return ""
	}
	text = string(unicode.ToUpper(first)) + text[width:]
	if last, _ := utf8.DecodeLastRuneInString(text); strings.ContainsRune(".!?…", last) {
		return text
	}
	return text + "."
}

func when[T any](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func share(part, whole int) string { return percent(float64(part) / float64(max(whole, 1))) }

// fingerprint turns names, which may hold anything, into part of an element's id.
func fingerprint(names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	return hex.EncodeToString(sum[:8])
}

// splitName cuts a long name before the part most likely to differ from its neighbours': its longest word with a digit, or else its end.
func splitName(name string) (head, rest string) {
	const kept = 9
	runes := []rune(name)
	if len(runes) <= 2*kept {
		return "", name
	}
	cut, longest := len(runes)-kept, 0
	for start := 0; start < len(runes); start++ {
		end := start
		for end < len(runes) && (unicode.IsLetter(runes[end]) || unicode.IsDigit(runes[end])) {
			end++
		}
		if end-start >= longest && slices.ContainsFunc(runes[start:end], unicode.IsDigit) {
			cut, longest = min(max(start, end-kept+1), len(runes)-kept), end-start
		}
		start = end
	}
	return string(runes[:cut]), string(runes[cut:])
}
