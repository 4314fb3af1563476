package checkup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
)

func TestBusyFailingAndNewRoutesKeepTheirGrades(t *testing.T) {
	t.Parallel()
	c, now := checkup.New(), time.Now()
	at := message.InstantOf(now.Add(-time.Minute))
	crowd := func(name string) {
		for i := range checkup.MaxUsages + 200 {
			at = at.Add(time.Millisecond)
			c.Delivered(&checkup.Delivery{Use: checkup.Use{Name: fmt.Sprint(name, i)}, At: at, AutoAck: true})
		}
	}
	crowd("reply.a")
	c.Published(&checkup.Publish{Use: checkup.Use{Name: "amq.topic", Client: "careless"}, At: at, Transient: true})
	for range 20 {
		c.Delivered(&checkup.Delivery{Use: checkup.Use{Name: "billing"}, At: at, AutoAck: true})
		c.Published(&checkup.Publish{Use: checkup.Use{Name: "amq.direct"}, At: at})
		c.Published(&checkup.Publish{Use: checkup.Use{Name: "amq.topic"}, At: at})
	}
	c.AnsweredTwice(checkup.Use{Name: "payouts"}, message.ID{}, at)
	crowd("reply.b")
	c.Delivered(&checkup.Delivery{Use: checkup.Use{Name: "newest"}, At: at, AutoAck: true})

	grades := map[string]checkup.Grade{}
	for _, route := range c.Report(now).Routes {
		grades[route.Name] = route.Grade
	}
	for name, want := range map[string]checkup.Grade{
		"billing": checkup.AutoAck.Advice().Grade, "newest": checkup.AutoAck.Advice().Grade, "payouts": checkup.DoubleAck.Advice().Grade,
		// Only the route that lost a finding is in doubt.
		"amq.direct": checkup.GradeSound, "amq.topic": checkup.GradeUnknown,
	} {
		if grades[name] != want {
			t.Errorf("%s has the grade %q, want %q", name, grades[name], want)
		}
	}
}
