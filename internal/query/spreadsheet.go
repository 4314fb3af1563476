package query

import (
	"math/big"
	"regexp"
	"strings"

	"golang.org/x/text/width"
)

// exponent is a number as a spreadsheet shortens it.
const exponent = `\d[.,]\d+E\+\d\d`

// plainNumbers undoes what a spreadsheet does to a column of numbers: 48,213, 48213.0 and 4.8213E+04 become 48213.
// The text may have meant something else, so the result counts only if it finds more.
func plainNumbers(text string) string {
	number := regexp.MustCompile(`\b(?:` + exponent + `|\d{1,3}(?:[,.'\x{a0}\x{202f} ]\d{3})+|\d+[.,]0{1,2})\b`)
	return number.ReplaceAllStringFunc(width.Fold.String(text), func(found string) string {
		if exact, ok := new(big.Rat).SetString(strings.Replace(found, ",", ".", 1)); ok && strings.Contains(found, "E") {
			return exact.FloatString(0)
		} else if point := strings.LastIndexAny(found, ".,"); point >= 0 && len(found)-point <= len(".00") {
			return found[:point]
		}
		return strings.Map(func(r rune) rune {
			if r < '0' || r > '9' {
				return -1
			}
			return r
		}, found)
	})
}
