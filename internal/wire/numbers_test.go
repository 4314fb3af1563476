package wire

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestNumbersAreWrittenAsPeopleSearchForThem(t *testing.T) {
	headers, err := FromAMQP(amqp.Table{"amount": float64(25000000), "at": time.Unix(1798896943, 0)})
	if err != nil {
		t.Fatal(err)
	}
	raw, err := (&Properties{Headers: headers}).Append(nil)
	for _, want := range []string{"25000000\x00", "1798896943\x00", "2027-01-02T"} {
		if got := string(AppendNumbers(nil, raw)); err != nil || !strings.Contains(got, want) {
			t.Errorf("no %q in %q: %v", want, got, err)
		}
	}
}
