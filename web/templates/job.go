package templates

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

func jobNumber(id message.ActionID) string { return strconv.FormatInt(int64(id), 10) }

// JobPath is the path of a job's page.
func JobPath(id message.ActionID) string { return "/jobs/" + jobNumber(id) }

func verbTitle(verb query.Verb) string { return strings.TrimSuffix(sentence(string(verb)), ".") }

// JobTitle names a job by what it does.
func JobTitle(job *query.Job) string {
	return when(job.IsHandBack(), "Hand-back", when(job.Verb == query.VerbErase, "Erasure", verbTitle(job.Verb))) + " of " + Count(job.Total, "message")
}

// jobState is the job's state, or what has become of it since.
func jobState(job *query.Job) string {
	switch {
	case job.Waiting != "":
		return "waiting"
	case job.Verb == query.VerbKill && job.Started > 0 && job.Restored >= job.Started:
		return "undone"
	case job.State == query.JobAwaitingApproval:
		return "awaiting approval"
	default:
		return string(job.State)
	}
}

func jobLook(job *query.Job) look {
	switch job.State {
	case query.JobRunning:
		if job.Waiting != "" {
			return look{Warn, iconWaiting}
		}
		return look{Other, iconReplay}
	case query.JobAwaitingApproval:
		return look{Warn, iconPerson}
	case query.JobPaused:
		return look{Warn, iconPause}
	case query.JobCancelled:
		return look{Quiet, iconKilled}
	default:
		return look{Info, iconCheck}
	}
}

// worstOutcome is the outcome of a replay that a person most needs to hear of, or zero.
func worstOutcome(job *query.Job) message.Outcome {
	for _, outcome := range []message.Outcome{
		message.OutcomeDeadAgain, message.OutcomeFailed, message.OutcomeUnknown, message.OutcomeQueued, message.OutcomeSent,
		message.OutcomeConfirmed, message.OutcomeConsumed,
	} {
		if job.Outcomes[outcome] > 0 {
			return outcome
		}
	}
	return 0
}

func jobTone(job *query.Job) Tone { return outcomeLook(worstOutcome(job)).tone }

// jobResult is a job's outcome in a few words.
func jobResult(job *query.Job) string {
	switch worst := worstOutcome(job); {
	case job.Verb == query.VerbErase:
		return number(job.Started) + " erased" + when(len(job.Stage.Erasure.Left) > 0, ", some left", "")
	case job.State == query.JobAwaitingApproval:
		return "nothing done yet"
	case job.Restored > 0:
		return number(job.Started) + " killed, " + when(job.Restored >= job.Started, "all", number(job.Restored)) + " restored since"
	case job.Verb == query.VerbKill:
		return number(job.Started) + " killed"
	case job.Verb == query.VerbRestore:
		return number(job.Started) + " restored"
	case worst == 0:
		return "none sent"
	case job.Outcomes[worst] == job.Started:
		return number(job.Started) + " " + jobOutcomeName(job, worst)
	default:
		return number(job.Outcomes[worst]) + " of " + number(job.Started) + " " + jobOutcomeName(job, worst)
	}
}

func isHandedBack(job *query.Job, outcome message.Outcome) bool {
	return job.IsHandBack() && outcome == message.OutcomeConfirmed
}

func jobOutcomeName(job *query.Job, outcome message.Outcome) string {
	return when(isHandedBack(job, outcome), "handed back", outcomeName(outcome))
}

func jobOutcomeMeaning(job *query.Job, outcome message.Outcome) string {
	return when(isHandedBack(job, outcome), "In its dead-letter queue again; not mended", outcomeMeaning(outcome))
}

// segment is a part of a job's progress bar, in percent.
type segment struct {
	tone     Tone
	x, width string
}

func segments(job *query.Job) []segment {
	var parts []segment
	done := 0
	add := func(tone Tone, n int) {
		if n > 0 {
			// A few failures among many must still be visible.
			const leastWidth = 0.4
			scale := 100 / float64(max(job.Total, 1))
			width := max(float64(n)*scale, leastWidth)
			parts = append(parts, segment{tone, fmt.Sprintf("%.2f%%", min(float64(done)*scale, 100-width)), fmt.Sprintf("%.2f%%", width)})
			done += n
		}
	}
	if job.Verb != query.VerbReplay {
		add(Info, job.Started)
	}
	for _, outcome := range []message.Outcome{
		message.OutcomeConsumed, message.OutcomeConfirmed, message.OutcomeSent, message.OutcomeQueued,
		message.OutcomeUnknown, message.OutcomeFailed, message.OutcomeDeadAgain,
	} {
		add(outcomeLook(outcome).tone, job.Outcomes[outcome])
	}
	add(Quiet, job.Skipped)
	return parts
}

func jobRoute(job *query.Job) string {
	terms := job.Terms
	switch terms.Via {
	case message.ViaExchange:
		return "The original exchange, and every queue that it matches"
	case message.ViaQueue:
		return "Only the queue " + line(terms.Target)
	case message.ViaSource:
		return "Back to the queue that each was captured from, unchanged"
	default:
		return "Only the queue where each failed; a failed publish goes to its exchange"
	}
}
