package config

import "testing"

func TestTheDigestLeavesOutSecretsAndWhatIsANodesOwn(t *testing.T) {
	digest := func(own, capture string) string {
		s := Settings{
			Data: own, AMQP: []string{"amqp://ann:" + own + "@" + own}, Capture: []string{capture}, Alerts: Alerts{Webhook: "https://example.com/" + own},
			Backups:  Backups{Dir: own},
			Sections: Sections{Teams: map[string]Team{"payments": {Notify: []Receiver{{URL: "https://example.com/" + own}}}}},
		}
		s.Member.Name = own
		checked, err := s.Check()
		if err != nil {
			t.Fatal(err)
		}
		return checked.Member.Settings
	}
	if a, b := digest("a", "errors"), digest("b", "errors"); a != b {
		t.Errorf("like nodes differ:\n%s\n%s", a, b)
	}
	if digest("a", "errors") == digest("a", "dead") {
		t.Error("nodes that capture different queues do not differ")
	}
}
