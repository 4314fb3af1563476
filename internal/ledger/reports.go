package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/tracker/tracker/internal/message"
)

// WaitingReport is a handler's error that was reported before its message was seen.
type WaitingReport struct {
	// Number is set by the ledger.
	Number    int64           `json:"-"`
	At        message.Instant `json:"at"`
	Actor     string          `json:"actor"`
	ID        message.ID      `json:"id,omitzero"`
	MessageID string          `json:"message_id,omitzero"`
	VHost     string          `json:"vhost,omitzero"`
	Queue     string          `json:"queue,omitzero"`
	// Teams, if there are any, are the only ones to whose messages it may be added.
	Teams []string `json:"teams,omitzero"`
	// Error is as it came, so it is only for recording.
	Error string `json:"error"`
}

// SaveReport commits a report, and numbers it.
func (l *Ledger) SaveReport(ctx context.Context, r *WaitingReport) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// Waiting even if ctx ends keeps the caller from reading Number while it is set.
	return l.commitWith(context.WithoutCancel(ctx), nil, func(tx *txn) (err error) {
		r.Number, err = selectValue[int64](ctx, tx, "INSERT INTO waiting_reports (data) VALUES (?) RETURNING report", data)
		return err
	})
}

// WaitingReports returns the saved reports, oldest first.
func (l *Ledger) WaitingReports(ctx context.Context) ([]WaitingReport, error) {
	return l.WaitingReportsBetween(ctx, 0, math.MaxInt64)
}

// WaitingNumbers lists the numbers of the saved reports, in order.
func (l *Ledger) WaitingNumbers(ctx context.Context) ([]int64, error) {
	return readable(selectColumn[int64](ctx, l.reads, "SELECT report FROM waiting_reports ORDER BY report"))
}

// CountWaiting counts the saved reports.
func (l *Ledger) CountWaiting(ctx context.Context) (int, error) {
	return selectValue[int](ctx, l.reads, "SELECT count(*) FROM waiting_reports")
}

// WaitingReportsBetween is WaitingReports from one number to another, inclusive.
func (l *Ledger) WaitingReportsBetween(ctx context.Context, first, last int64) ([]WaitingReport, error) {
	rows, err := readable(selectAll(ctx, l.reads, (*storedRow).columns,
		"SELECT report, data FROM waiting_reports WHERE report BETWEEN ? AND ? AND intact ORDER BY report", first, last))
	reports := make([]WaitingReport, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		reports[i].Number, err = rows[i].key, json.Unmarshal(rows[i].data, &reports[i])
	}
	if err != nil {
		return nil, fmt.Errorf("read the waiting error reports: %w", err)
	}
	return reports, nil
}

// FinishReport removes a report, if it was saved, in the same commit as the entries that it became, if any.
func (l *Ledger) FinishReport(ctx context.Context, number int64, entries ...Entry) error {
	return l.commitWith(ctx, entries, func(tx *txn) error { return tx.exec("DELETE FROM waiting_reports WHERE report = ?", number) })
}
