package actor

import "testing"

func TestATokenIsTracedToWhoeverMadeIt(t *testing.T) {
	maria := Actor{Name: "Mar\u00eda"}
	shop := Actor{Name: maria.Lend("shop")}
	second := Actor{Name: shop.Lend("omar")}
	if shop.Name != "shop via María" || second.Name != "omar via shop via María" || second.Holder() != "omar" || maria.Lend("MARÍA") != "MARÍA" {
		t.Errorf("got %q, %q and %q", shop.Name, second.Name, maria.Lend("MARÍA"))
	}
	for _, name := range []string{"MARI\u0301A ", shop.Name, second.Name, maria.Lend("ci"), maria.Lend("ci via"), maria.Lend("via"), Actor{Name: "omar"}.Lend("maría")} {
		if !maria.SamePerson(name) || !shop.SamePerson(name) || !(Actor{Name: name}).SamePerson(maria.Name) {
			t.Errorf("%q is not traced to her", name)
		}
	}
	for _, name := range []string{"omar", "maría2", "shop via omar", ""} {
		if maria.SamePerson(name) {
			t.Errorf("%q is taken for her", name)
		}
	}
}
