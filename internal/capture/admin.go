package capture

import (
	"cmp"
	"context"
	"errors"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
)

func auditRecord(verb ledger.Verb, by actor.Actor, reason string, spec Spec) ledger.Action {
	return ledger.Action{Verb: verb, Actor: by.Name, Source: by.Source, Reason: reason, Detail: spec.String()}
}

// Start captures the one queue that spec names, from now on and after restarts. It also resumes a
// capture that is stopped, halted or done. What the operator can put right is a refusal.
func (s *Service) Start(ctx context.Context, by actor.Actor, spec Spec, reason string) error {
	spec.Target = s.resolve(spec.Target)
	_, err := s.orders.Ask(ctx, order{Name: by.Name, Source: by.Source, Spec: spec, Reason: reason})
	return err
}

func (s *Service) start(ctx context.Context, by actor.Actor, spec Spec, reason string) error {
	if err := spec.check(); err != nil {
		return refuse("Cannot capture that: %v.", err)
	}
	if need := spec.needsManagement(); need != "" && s.management == nil {
		return refuse("Cannot capture %s: %s.", spec.Target, need)
	}
	// A running capture skips the checks, which would mistake its consumer for someone else's.
	if w := s.worker(spec.Target); w == nil || w.currentStatus().State != Capturing {
		if err := s.precheck(ctx, spec); err != nil {
			return err
		}
	}
	return s.change(ctx, func(running context.Context) error {
		if w := s.workers[spec.Target]; w != nil && w.currentStatus().State == Capturing {
			if w.spec == spec {
				return nil // It is running with these options already.
			}
			return refuse("The %s is being captured with other options. Stop that first.", spec.Target)
		}
		return s.reconfigure(running, spec.Target, func(record *ledger.Capture) ledger.Action {
			*record = withSpec(*record, spec)
			record.Requested = s.configured[spec.Target] != spec
			record.StoppedBy, record.Strikes, record.Fault = "", 0, ""
			return auditRecord(ledger.VerbStartCapture, by, reason, spec)
		})
	})
}

// precheck makes the checks that a worker would make, without consuming.
func (s *Service) precheck(ctx context.Context, spec Spec) error {
	connection, err := s.dialer.Dial(ctx, spec.VHost, "tracker capture check", nil)
	if err == nil {
		defer connection.Close()
		_, err = s.inspect(ctx, connection, spec, false)
	}
	if err != nil && !isRefusal(err) {
		return refuse("Cannot capture %s: %v.", spec.Target, err)
	}
	return err
}

// Stop ends the capture of a queue until an admin starts it again, even across restarts. When it returns
// nothing more is taken, so messages can be handed back. Stopping what is not captured does nothing.
func (s *Service) Stop(ctx context.Context, by actor.Actor, target Target, reason string) error {
	_, err := s.orders.Ask(ctx, order{Stop: true, Name: by.Name, Source: by.Source, Spec: Spec{Target: s.resolve(target)}, Reason: reason})
	return err
}

func (s *Service) stop(ctx context.Context, by actor.Actor, target Target, reason string) error {
	var copying bool
	err := s.change(ctx, func(running context.Context) error {
		w := s.workers[target]
		if w == nil || w.currentRecord().StoppedBy != "" {
			return nil
		}
		copying = w.spec.Copy
		return s.reconfigure(running, target, func(record *ledger.Capture) ledger.Action {
			record.StoppedBy = cmp.Or(by.Name, "an admin")
			return auditRecord(ledger.VerbStopCapture, by, reason, w.spec)
		})
	})
	if err == nil && copying {
		s.deleteCopy(ctx, target)
	}
	return err
}

// reconfigure stops a queue's worker, and starts another with the changed record or, if that cannot be saved, the old one.
func (s *Service) reconfigure(running context.Context, target Target, edit func(*ledger.Capture) ledger.Action) error {
	w, record := s.workers[target], s.records[target]
	if w != nil {
		record = w.stop()
	}
	changed := record
	act := edit(&changed)
	err := s.ledger.SaveCapture(running, changed, act)
	if err == nil {
		s.launch(running, changed)
	} else if w != nil {
		s.launch(running, record)
	}
	if errors.Is(err, ledger.ErrWrite) && !errors.Is(err, ledger.ErrDeposed) {
		return refuse("Nothing was changed, because the audit record could not be saved: %v.", err)
	}
	return err
}
