package format

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// readLaravel reads a job that the RabbitMQ queue driver rejected. Laravel keeps the exception in its own database.
func readLaravel(letter *Letter, death *Death) {
	readXDeath(letter, death)
	job := parseObject(letter.Body)
	death.MessageID = cmp.Or(death.MessageID, job.text("uuid"), job.text("id"))
	death.Type = cmp.Or(death.Type, job.text("displayName"), job.text("job"))
}

func mendLaravel(r *Replay) {
	laravel, _ := r.Properties.Headers.Get("laravel").Table()
	if attempts, _ := laravel.Get("attempts").Int(); attempts > 0 {
		if fresh, err := wire.TableValue(laravel.With("attempts", wire.Int(0))); err == nil {
			r.note("laravel.attempts", strconv.FormatInt(attempts, 10), "0", whyFullSet)
			r.Properties.Headers = r.Properties.Headers.With("laravel", fresh)
		}
	}
	job := parseObject(r.Body)
	if deadline, err := strconv.ParseInt(string(job.get("retryUntil")), 10, 64); err == nil && deadline <= time.Now().Unix() {
		r.note("body.retryUntil", strconv.FormatInt(deadline, 10), "null",
			"The job's deadline has passed, so a worker would fail it without running it. Its number of tries applies instead.")
		job.set("retryUntil", []byte("null"))
		r.Body = job.bytes()
	}
}

func laravelJob(body []byte) []byte {
	job := parseObject(body)
	if job == nil {
		return nil
	}
	return slices.DeleteFunc(job, func(m jsonMember) bool { return m.name == "retryUntil" }).bytes()
}
