package ledger

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// rowsAtOnce is how many small rows an erasure reads, or writes, together.
const rowsAtOnce = 256

// Traces counts where the sought values are outside messages. Causes leaves out those that a message still has.
type Traces struct{ Records, Causes, Edits int }

// Traces says what an erasure would find of some values outside its messages.
func (l *Ledger) Traces(ctx context.Context, sought Sought) (found Traces, err error) {
	if len(sought) == 0 {
		return found, nil
	}
	gone, deaths, err := l.findGoneCauses(ctx, nil, sought.Blanker())
	if err != nil {
		return found, err
	}
	for cause := range deaths {
		if gone.has(cause) {
			found.Causes++
		}
	}
	edits, err := l.editsQuoting(ctx, gone.values)
	if found.Edits = len(edits); err != nil {
		return found, err
	}
	return found, l.eachAction(ctx, func(a Action) {
		if gone.values.finds(a.Reason) || gone.values.inDetail(a.Detail) != a.Detail {
			found.Records++
		}
	})
}

func (l *Ledger) eachAction(ctx context.Context, visit func(Action)) error {
	for after := message.ActionID(0); ; {
		actions, err := selectAll(ctx, l.reads, (*Action).columns, "SELECT "+actionColumns+" FROM actions WHERE action > ? AND intact ORDER BY action LIMIT ?", after, rowsAtOnce)
		if err != nil || len(actions) == 0 {
			return err
		}
		for _, a := range actions {
			visit(a)
			after = a.ID
		}
	}
}

// eraseTraces goes through all that quotes a message, or outlives it. own is for the erased messages' records, and elsewhere for the rest.
func (e *eraser) eraseTraces(ctx context.Context, own, elsewhere Blanker) error {
	erased, err := selectColumn[string](ctx, e.reads, "SELECT cause FROM erased_causes WHERE action = ? AND intact", e.job.ID)
	if err != nil {
		return err
	}
	gone, _, err := e.findGoneCauses(ctx, erased, elsewhere)
	if err == nil && gone.any() {
		err = errors.Join(e.eraseFromRollups(ctx, gone), e.eraseFromGroups(ctx, gone), e.eraseFromActions(ctx, gone), e.eraseAddresses(ctx, gone))
	}
	if err == nil && len(own.values) > 0 {
		err = e.eraseFromAuditedLegs(ctx, own, elsewhere)
	}
	if err == nil && len(elsewhere.values) > 0 {
		err = errors.Join(e.eraseFromTexts(ctx, elsewhere), e.eraseReports(ctx, elsewhere), e.eraseEdits(ctx, elsewhere))
	}
	if err != nil || !gone.any() {
		return err
	}
	return e.step(ctx, func(tx *txn, job *Job) error {
		err := tx.eraseFromRules(gone)
		count := 0
		for _, isGone := range gone.known {
			if isGone {
				count++
			}
		}
		job.Stage.Erasure.Causes = max(job.Stage.Erasure.Causes, count)
		return errors.Join(err, tx.dropEarlyEvents(func(id message.ID, encoded string) bool {
			var event message.Event
			(&decoder{rest: encoded}).event(&event, id.Issued())
			return elsewhere.finds(event.ErrorText()) || event.Copy != nil && elsewhere.finds(event.Copy.RoutingKey)
		}))
	})
}

// eraseFromActions blanks the values, and the causes that are gone, in the audit records' reasons and details.
func (e *eraser) eraseFromActions(ctx context.Context, gone *goneCauses) error {
	quotedCause := regexp.MustCompile(`\bcause[= ]"(?:[^"\\]|\\.)*"`)
	blankCause := func(quote string) string {
		name, quoted := quote[:len("cause=")], quote[len("cause="):]
		if cause, _ := strconv.Unquote(quoted); gone.orphans[cause] {
			return name + strconv.Quote(Erased)
		}
		return quote
	}
	var changed, copied []Action
	err := e.eachAction(ctx, func(was Action) {
		a := was
		a.Reason, a.Detail = gone.values.Elsewhere(a.Reason), gone.values.inDetail(quotedCause.ReplaceAllStringFunc(a.Detail, blankCause))
		if a.ID == e.job.ID {
			return
		} else if a != was {
			changed = append(changed, a)
		}
		// One that was blanked before may have been so just before a crash.
		if a.Reason != was.Reason || len(e.sought) > 0 && a.Verb != VerbErase && strings.Contains(a.Reason, Erased) {
			copied = append(copied, a)
		}
	})
	if err != nil {
		return err
	}
	err = inSteps(ctx, e, changed, rowsAtOnce, func(tx *txn, receipt *Erasure, a Action) error {
		receipt.Records++
		// A job's digest is of its request, and so would confirm a guess.
		return errors.Join(tx.exec("UPDATE actions SET reason = ?, detail = ? WHERE action = ?", a.Reason, a.Detail, a.ID),
			tx.exec("UPDATE jobs SET digest = '' WHERE action = ? AND intact", a.ID))
	})
	for i := 0; i < len(copied) && err == nil; i++ {
		err = e.copyReason(ctx, &copied[i])
	}
	return err
}

// copyReason gives a job's blanked reason to the events that it added to messages.
func (e *eraser) copyReason(ctx context.Context, a *Action) error {
	pages, err := e.pagesOf(ctx, a.ID)
	if err != nil {
		return err
	}
	return e.onPages(ctx, pages, func(tx *txn, p *page) error {
		for item := range p.all {
			for i := range item.Events {
				if event := &item.Events[i]; event.Action == a.ID && event.Reason != "" && !event.HasError() && event.Reason != a.Reason && !strings.Contains(event.Reason, Erased) {
					tx.unsettle(p, item.Seq)
					event.Reason = a.Reason
				}
			}
		}
		return nil
	})
}

// eraseFromAuditedLegs removes the message ids that have a value from the records of what jobs acted on.
func (e *eraser) eraseFromAuditedLegs(ctx context.Context, own, elsewhere Blanker) error {
	erased := map[message.ID]bool{}
	for leg, err := range e.AuditedLegs(ctx, e.job.ID) {
		if err != nil {
			return err
		}
		erased[leg.ID] = true
	}
	for after := int64(0); ; {
		rows, err := selectAll(ctx, e.reads, (*storedRow).columns, "SELECT n, data FROM audited_legs WHERE n > ? AND action != ? AND intact ORDER BY n LIMIT ?", after, e.job.ID, rowsAtOnce)
		if err != nil || len(rows) == 0 {
			return err
		}
		var changed []storedRow
		for _, row := range rows {
			after = row.key
			encoded, _ := e.zstd.unseal(nil, 0, row.data) // A damaged one has no legs.
			var blanked []byte
			d := decoder{rest: string(encoded)}
			for d.more() {
				leg := d.auditedLeg()
				if erased[leg.ID] && own.Own(leg.MessageID) != leg.MessageID || elsewhere.finds(leg.MessageID) {
					leg.MessageID = ""
				}
				blanked = leg.append(blanked)
			}
			if d.err == nil && len(blanked) < len(encoded) {
				changed = append(changed, storedRow{row.key, e.zstd.seal(nil, codecQuickZstd, 0, blanked)})
			}
		}
		err = inSteps(ctx, e, changed, rowsAtOnce, func(tx *txn, _ *Erasure, row storedRow) error {
			return tx.exec("UPDATE audited_legs SET data = ? WHERE n = ?", []byte(row.data), row.key)
		})
		if err != nil {
			return err
		}
	}
}

// eraseFromTexts blanks the values in the columns of free text.
func (e *eraser) eraseFromTexts(ctx context.Context, values Blanker) error {
	for _, in := range []struct{ table, column string }{{"group_notes", "text"}, {"notices", "text"}, {"jobs", "why"}, {"jobs", "key"}, {"captures", "fault"}, {"approvals", "note"}, {"retry_rules", "why"}} {
		texts, err := selectColumn[string](ctx, e.reads, "SELECT DISTINCT "+in.column+" FROM "+in.table+" WHERE "+in.column+" != '' AND intact")
		if err != nil {
			return err
		}
		texts = slices.DeleteFunc(texts, func(text string) bool { return !values.finds(text) })
		err = inSteps(ctx, e, texts, sweepPages, func(tx *txn, receipt *Erasure, text string) error {
			if in.table == "group_notes" {
				receipt.Notes++
			} else if in.column == "key" {
				return tx.exec("UPDATE jobs SET key = NULL WHERE key = ? AND intact", text)
			}
			return tx.exec("UPDATE "+in.table+" SET "+in.column+" = ? WHERE "+in.column+" = ? AND intact", values.Elsewhere(text), text)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eraseReports drops the error reports that have a value, and still wait for their message.
func (e *eraser) eraseReports(ctx context.Context, values Blanker) error {
	reports, err := e.WaitingReports(ctx)
	if err != nil {
		return err
	}
	reports = slices.DeleteFunc(reports, func(r WaitingReport) bool { return !values.finds(r.Error) && !values.finds(r.MessageID) })
	return inSteps(ctx, e, reports, rowsAtOnce, func(tx *txn, receipt *Erasure, r WaitingReport) error {
		receipt.Reports++
		return tx.exec("DELETE FROM waiting_reports WHERE report = ?", r.Number)
	})
}
