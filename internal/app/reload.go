package app

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/query"
)

// Sections returns the sections now in force. Call it once for each request or decision, and change nothing in the result.
func (a *App) Sections() *config.Sections { return a.sections.Load() }

// Reload puts sections in force once its audit record is committed, and returns the names of those that changed.
func (a *App) Reload(ctx context.Context, by actor.Actor, sections config.Sections) (changed []string, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	changed = sections.Changed(a.Sections())
	detail := "changed: " + cmp.Or(strings.Join(changed, ", "), "nothing")
	if err := a.ledger.Audit(ctx, ledger.Action{Verb: ledger.VerbReload, Actor: by.Name, Source: by.Source, Detail: detail}); err != nil {
		return nil, fmt.Errorf("the audit record could not be saved: %w", err)
	}
	a.setSections(&sections)
	a.ledger.ChangeMember(func(m *ledger.Member) { m.Settings = a.settings.Digest(&sections) })
	a.Access.SetTeams(sections.TeamGroups())
	a.environments.Refresh()
	a.retries.Configure(ctx, sections.RetryRules())
	if err := a.ledger.MaskAgain(ctx); err != nil {
		a.log.Warn("stored errors are not masked by the new protobuf schemas until a restart", "error", err)
	}
	return changed, nil
}

func (a *App) setSections(sections *config.Sections) {
	a.sections.Store(sections)
	a.setTeams(sections)
	schemas, _ := sections.Protobuf.Schemas() // They were checked as the file was read.
	a.settings.MaskRules.Schemas.Replace(schemas)
	a.setKeys(sections.Keys)
	if len(sections.Ignore) > 0 && a.settings.Tap.Address == "" {
		a.log.Warn("ignore applies only to the wire tap, which is off")
	}
}

func (a *App) setKeys(keys map[config.KeyName][]config.KeySource) {
	fields := map[string][]string{}
	for name, sources := range keys {
		for _, source := range sources {
			if fields[string(name)] = append(fields[string(name)], source.String()); query.IsMasked(source.String(), a.settings.MaskRules) {
				a.log.Warn("a key's field is masked, so its values are not indexed and cannot be found", "key", name, "field", source.String())
			}
		}
	}
	a.keys.Replace(fields)
}
