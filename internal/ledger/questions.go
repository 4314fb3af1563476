package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/refusal"
)

const (
	// A question waits leaderLimit for a leader to take it, which covers a change of leader, and answerLimit in all.
	leaderLimit = 10 * time.Second
	answerLimit = 30 * time.Second
	answerPoll  = 15 * time.Millisecond

	isUnanswered = "answer IS NULL AND questions.epoch < lease.epoch"
)

// Question is something that only the leader can say or do, and that any node may ask. A new leader takes up what the
// last left unanswered, so to answer twice must do no harm. It is safe for concurrent use.
type Question[Q, A any] struct {
	ledger    *Ledger
	name      string
	answer    func(context.Context, Q) (A, error)
	answering atomic.Bool
}

type reply[A any] struct {
	Value   A
	Refusal *refusal.Error
	Failure string
}

// NewQuestion returns the question of a name. Both types are kept as JSON. If answer fails with ErrDeposed, the next leader is asked.
func NewQuestion[Q, A any](l *Ledger, name string, answer func(context.Context, Q) (A, error)) *Question[Q, A] {
	return &Question[Q, A]{ledger: l, name: name, answer: answer}
}

// Ask waits for the leader's answer. That of another node keeps the type of an error only if it is a refusal.
func (q *Question[Q, A]) Ask(ctx context.Context, asked Q) (answer A, err error) {
	l := q.ledger
	if l.shared == nil || q.answering.Load() {
		if answer, err = q.answer(ctx, asked); l.shared == nil || !errors.Is(err, ErrDeposed) {
			return answer, err
		}
	}
	data, err := json.Marshal(asked)
	if err == nil {
		data, err = l.askLeader(ctx, q.name, data)
	}
	var r reply[A]
	if err == nil {
		l.ReadPosts(ctx) // The answer may have changed them.
		err = json.Unmarshal(data, &r)
	}
	switch {
	case r.Refusal != nil:
		err = r.Refusal
	case r.Failure != "":
		err = errors.New("on the leader: " + r.Failure)
	}
	return r.Value, err
}

func (l *Ledger) askLeader(ctx context.Context, name string, data []byte) ([]byte, error) {
	if err := l.Failure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	began := time.Now()
	number, err := selectValue[int64](ctx, l.shared.control, "INSERT INTO questions (name, at, data) VALUES (?, ?, ?) RETURNING n", name, l.Now(), data)
	if err != nil {
		return nil, refused(err)
	}
	for over := false; !over && err == nil; {
		pause(ctx, answerPoll+time.Since(began)/20)
		over, err = selectValue[bool](ctx, l.reads, "SELECT answer IS NOT NULL OR epoch = 0 AND ? FROM questions WHERE n = ?", time.Since(began) > leaderLimit, number)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlLimit)
	defer cancel()
	rows, _ := selectAll(last, l.shared.control, (*storedRow).columns, "DELETE FROM questions WHERE n = ? RETURNING epoch, answer", number)
	switch {
	case len(rows) == 1 && len(rows[0].data) > 0:
		return l.zstd.unseal(nil, 0, rows[0].data)
	case len(rows) == 1 && rows[0].key == 0:
		return nil, refusal.New(refusal.Unavailable, "only the leader can do this, and no node is leading just now, so nothing was done; try again in a few seconds")
	default:
		return nil, refusal.New(refusal.Unavailable, "the leader has not answered, and may yet do this; look again in a few seconds")
	}
}

// Answer answers the question for every node until ctx ends. It is for the leader's work.
func (q *Question[Q, A]) Answer(ctx context.Context) {
	l := q.ledger
	if l.shared == nil {
		return
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	q.answering.Store(true)
	defer q.answering.Store(false)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.shared.asked.next():
		}
		limited, cancel := context.WithTimeout(ctx, controlLimit)
		rows, _ := selectAll(limited, l.shared.control, (*storedRow).columns, // If this fails, the next poll finds them again.
			"UPDATE questions SET epoch = lease.epoch FROM lease WHERE lease.node = ? AND name = ? AND at > ? AND "+isUnanswered+" RETURNING n, data",
			l.Node(), q.name, l.Now().Add(-answerLimit))
		cancel()
		for _, row := range rows {
			answering.Go(func() { q.reply(ctx, row) })
		}
	}
}

func (q *Question[Q, A]) reply(ctx context.Context, row storedRow) {
	var asked Q
	var r reply[A]
	err := json.Unmarshal(row.data, &asked)
	if err == nil {
		r.Value, err = q.answer(ctx, asked)
	}
	switch r.Refusal = refusal.Of(err); {
	case errors.Is(err, ErrDeposed), err != nil && ctx.Err() != nil:
		return
	case errors.Is(err, ErrWrite):
		r.Refusal = refusal.New(refusal.Unavailable, "%s", err)
	case err != nil:
		r.Failure = err.Error()
	}
	data, err := json.Marshal(r)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlLimit)
		defer cancel()
		_, err = q.ledger.shared.control.ExecContext(ctx, "UPDATE questions SET answer = ? WHERE n = ?", q.ledger.zstd.seal(nil, codecZstd, 0, data), row.key)
	}
	if err != nil {
		q.ledger.log.Warn("cannot answer another node", "error", fmt.Errorf("%s: %w", q.name, err))
	}
}
