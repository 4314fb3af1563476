package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Digest stands for the settings that should be the same on all the nodes of a ledger, as words such as "retry:3fa2c1d0".
// No secret goes into it, and no address or path, which may be a node's own. A node without a wire tap has no word for that.
func (c *Checked) Digest(sections *Sections) string {
	var tokens []string
	for _, token := range c.Tokens {
		tokens = append(tokens, fmt.Sprint(token.Name, " ", token.Role, token.Teams))
	}
	values := map[string]any{
		"name": c.Name, "retry": c.Schedule, "confirm-timeout": c.ConfirmTimeout, "management": c.Management != "", "capture": c.Capture,
		"no-content": c.NoContent, "mask": c.Mask, "link": c.Links, "retention": c.Retention, "stuck": c.Stuck, "tokens": tokens,
		"backups": Backups{Every: c.Backups.Every, Keep: c.Backups.Keep}, "backup-dir": c.Backups.Dir != "",
		"alert": c.AlertRules, "webhook": c.Webhook != nil, "check-every": c.Alerts.CheckEvery,
	}
	if c.Tap.Address != "" {
		values["tap-body-limit"], values["tap-grace"] = c.Tap.BodyLimit, c.Tap.Grace
	}
	for name, field := range fieldsOf(reflect.ValueOf(sections.shareable()).Elem()) {
		values[name] = field.Interface()
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		data, _ := json.Marshal(values[name]) // They are plain values.
		if slices.Contains([]string{"[]", "{}"}, string(data)) {
			data = []byte("null")
		}
		words = append(words, fmt.Sprintf("%s:%.4x", name, sha256.Sum256(data)))
	}
	return strings.Join(words, " ")
}

// shareable is a copy without secrets and paths.
func (s *Sections) shareable() *Sections {
	plain := *s
	plain.Teams, plain.Environments, plain.Protobuf = map[string]Team{}, nil, nil
	for name, team := range s.Teams {
		team.Notify = make([]Receiver, len(team.Notify))
		plain.Teams[name] = team
	}
	for _, e := range s.Environments {
		plain.Environments = append(plain.Environments, Environment{Name: e.Name})
	}
	for _, set := range s.Protobuf {
		plain.Protobuf = append(plain.Protobuf, DescriptorSet{Data: set.Data})
	}
	return &plain
}
