package templates

import "testing"

func TestALongNameKeepsThePartThatDiffers(t *testing.T) {
	for name, want := range map[string]string{
		"tenant-acme-eu-west-1007-invoice-created-v1": "1007-invoice-created-v1",
		"06HD8QH0JF7MMM3BBR00000004":                  "R00000004",
		"orders.fulfilment.warehouse.north":           "use.north",
		"48213-order-placed-and-paid":                 "48213-order-placed-and-paid",
	} {
		if head, rest := splitName(name); rest != want || head+rest != name {
			t.Errorf("%s is cut into %q and %q", name, head, rest)
		}
	}
}

func TestASentenceEndsOnce(t *testing.T) {
	for text, want := range map[string]string{
		"it timed out":          "It timed out.",
		"it timed out.":         "It timed out.",
		"timed out for order …": "Timed out for order …",
		"is the gateway up?":    "Is the gateway up?",
	} {
		if got := sentence(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
