package query

import (
	"github.com/tracker/tracker/internal/ledger"
)

// The records that reads return, under names that callers can use without the ledger.
type (
	// Item is a message with its events, and what they add up to.
	Item = ledger.Item
	// Listing is a page of messages.
	Listing = ledger.Listing
	// Cursor is where a listing goes on.
	Cursor = ledger.Cursor
	// Action is an audit record.
	Action = ledger.Action
	// Verb says what an action did.
	Verb = ledger.Verb
	// Job is a replay, kill or restore.
	Job = ledger.Job
	// JobState is where a job stands.
	JobState = ledger.JobState
	// Gap is a time in which traffic may have gone unrecorded.
	Gap = ledger.Gap
)

// The verbs of jobs and of acts on them, and their states.
const (
	VerbReplay  = ledger.VerbReplay
	VerbKill    = ledger.VerbKill
	VerbRestore = ledger.VerbRestore
	VerbPause   = ledger.VerbPause
	VerbResume  = ledger.VerbResume
	VerbCancel  = ledger.VerbCancel

	VerbPauseRule  = ledger.VerbPauseRule
	VerbResumeRule = ledger.VerbResumeRule

	JobAwaitingApproval = ledger.JobAwaitingApproval
	JobRunning          = ledger.JobRunning
	JobPaused           = ledger.JobPaused
	JobDone             = ledger.JobDone
	JobCancelled        = ledger.JobCancelled
)

// NoQueue stands for the queue of a publish that reached none.
const NoQueue = ledger.NoQueue
