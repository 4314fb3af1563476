package ledger

import (
	"testing"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// loginSchema is a descriptor set with: message Login { optional string password = 1; }
const loginSchema = "\x0a\x24\x0a\x07a.proto\x22\x19\x0a\x05Login\x12\x10\x0a\x08password\x18\x01\x20\x01\x28\x09"

func TestANewSchemaMasksWhatOldErrorsRepeat(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, dir: testkit.NewLedgerLocation(t)}
	rules, err := mask.New(nil)
	f.ok(err)
	f.Ledger, err = Open(t.Context(), f.dir, Options{Mask: rules})
	f.ok(err)
	defer f.Close()
	publish := f.published("a")
	publish.Content.Body = []byte("\x0a\x09swordfish")
	publish.Content.Properties, err = wire.Properties{Type: "Login"}.Append(nil)
	f.ok(err)
	failure := f.event(publish.ID, message.Event{Kind: message.Rejected, Queue: "q", Flags: message.Final, Reason: "cannot use swordfish"})
	f.ok(f.Commit(t.Context(), publish, failure))
	if reason := f.get(publish.ID).Summary.Lead().Reason; reason != failure.Event.Reason {
		t.Fatalf("without a schema the reason is %q", reason)
	}

	schemas, err := payload.ParseSchemas(payload.DescriptorSet{Data: []byte(loginSchema)})
	f.ok(err)
	rules.Schemas.Replace(schemas)
	f.ok(f.MaskAgain(t.Context()))
	const masked = "cannot use [masked]"
	if reason := f.get(publish.ID).Summary.Lead().Reason; reason != masked {
		t.Errorf("the reason is %q", reason)
	}
	f.eventually("its group has the masked name", func() bool {
		facets, err := f.Facets(t.Context())
		f.ok(err)
		for _, facet := range facets {
			if facet.Cause != "" && facet.Cause != masked {
				return false
			}
		}
		return len(f.scan(Filter{State: message.StateDead, Cause: masked}, OldestFirst)) == 1
	})
}
