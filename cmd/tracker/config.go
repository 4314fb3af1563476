package main

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/config"
)

// configFlag lets a command take its other flags from the server's configuration file.
type configFlag struct {
	Config string `placeholder:"FILE" help:"A YAML file in which each flag of serve is a key. A flag or variable wins over it."`
}

// invocation is a command line, read together with its variables and its configuration file.
type invocation struct {
	commands
	args    []string
	command *kong.Context
	// file is nil without --config. Its Flags has only those that are in use, and overridden names the others.
	file       *config.File
	overridden []string
	// secrets has a digest of each file that a --…-file flag names.
	secrets map[string][sha256.Size]byte
}

func parse(ctx context.Context, args []string) (*invocation, error) {
	in := &invocation{args: args}
	parser, err := newParser(ctx, &in.commands)
	if err != nil {
		return nil, err
	}
	if in.command, err = parser.Parse(args); err != nil {
		return nil, err
	}
	flags := map[string]*kong.Flag{}
	for _, flag := range in.command.Flags() {
		flags[flag.Name] = flag
	}
	if flags["config"] != nil && flags["config"].Target.String() != "" {
		if err := in.readFile(parser, flags); err != nil {
			return nil, err
		}
	}
	if command, ok := in.command.Selected().Target.Addr().Interface().(interface{ useLedger(bool) error }); ok {
		dataIsNamed := in.isOnCommandLine(flags["data"]) || in.file != nil && in.file.Flags["data"].IsValid()
		return in, in.file.Locate(command.useLedger(dataIsNamed))
	}
	return in, nil
}

// readFile gives the flags that were not set their values from the configuration file.
func (in *invocation) readFile(parser *kong.Kong, flags map[string]*kong.Flag) (err error) {
	in.file, err = config.Load(flags["config"].Target.String(), fileKeys(parser))
	if err != nil && in.file != nil && in.command.Command() == "health" {
		// A bad edit changes nothing in a running server, so it must not get that server restarted.
		say("warning: %s", sentence(err))
	} else if err != nil {
		return err
	}
	for name, value := range in.file.Flags {
		// A secret may come from --NAME or --NAME-file, and either wins over both keys.
		base := strings.TrimSuffix(name, "-file")
		if in.isGiven(flags[base]) || in.isGiven(flags[base+"-file"]) {
			in.overridden = append(in.overridden, name)
			delete(in.file.Flags, name)
		} else if flag := flags[name]; flag != nil {
			flag.Apply(value.Convert(flag.Target.Type()))
		}
	}
	slices.Sort(in.overridden)
	in.secrets = map[string][sha256.Size]byte{}
	for name, flag := range flags {
		// A pipe can be read only once, and that is for its flag to do.
		if info, err := os.Stat(flag.Target.String()); strings.HasSuffix(name, "-file") && err == nil && info.Mode().IsRegular() {
			text, _ := config.ReadText(flag.Target.String()) // Its flag reports a file that cannot be read.
			in.secrets[name] = sha256.Sum256([]byte(text))
		}
	}
	return nil
}

// fileKeys gives the type of each flag of serve. One whose placeholder is FILE or DIR is a path.
func fileKeys(parser *kong.Kong) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	commands := parser.Model.Children
	for _, flag := range commands[slices.IndexFunc(commands, func(c *kong.Node) bool { return c.Name == "serve" })].Flags {
		if keys[flag.Name] = flag.Target.Type(); flag.PlaceHolder == "FILE" || flag.PlaceHolder == "DIR" {
			keys[flag.Name] = reflect.TypeFor[config.Path]()
		}
	}
	delete(keys, "config")
	return keys
}

// isGiven does not count a blank variable: one that a template left empty must not switch a setting off.
func (in *invocation) isGiven(flag *kong.Flag) bool {
	return flag != nil && (in.isOnCommandLine(flag) || slices.ContainsFunc(flag.Envs, func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" }))
}

func (in *invocation) isOnCommandLine(flag *kong.Flag) bool {
	return slices.ContainsFunc(in.command.Path, func(p *kong.Path) bool { return p.Flag == flag })
}

// reload reads the file again, and puts its sections in force unless the server could not start with it.
func (in *invocation) reload(ctx context.Context, running *app.App, log *slog.Logger) {
	if in.file == nil {
		log.Warn("there is nothing to reload, because the server was started without --config")
		return
	}
	var changed, restart []string
	again, err := parse(ctx, in.args)
	if err == nil {
		restart = again.file.ChangedFlags(in.file)
		for _, name := range slices.Sorted(maps.Keys(in.secrets)) {
			if again.secrets[name] != in.secrets[name] && !slices.Contains(restart, name) {
				restart = append(restart, name)
			}
		}
		if len(restart) > 0 {
			_, err = again.Serve.plan(again.file)
		}
	}
	if err == nil {
		changed, err = running.Reload(ctx, actor.Actor{Name: "tracker", Source: "SIGHUP"}, again.file.Sections)
	}
	if err != nil {
		log.Error("the configuration was not reloaded, so nothing has changed", "error", sentence(err))
		return
	}
	again.logOverridden(log)
	if len(restart) > 0 {
		log.Warn("these changes need a restart", "keys", strings.Join(restart, ","))
	}
	log.Info("reloaded the configuration", "changed", strings.Join(changed, ","))
}

func (in *invocation) logOverridden(log *slog.Logger) {
	if len(in.overridden) > 0 {
		log.Warn("flags or variables win over these keys of the configuration file", "keys", strings.Join(in.overridden, ","))
	}
}
