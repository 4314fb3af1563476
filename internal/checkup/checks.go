package checkup

import "slices"

// Check is one way to lose, repeat or hold up messages. Its name is stored, and is part of the API.
type Check string

// The checks.
const (
	NoConfirms        Check = "no-confirms"
	Transactions      Check = "transactions"
	Unroutable        Check = "unroutable"
	FailedPublishes   Check = "failed-publishes"
	Transient         Check = "transient"
	NoMessageID       Check = "no-message-id"
	NonDurable        Check = "non-durable"
	OneReplica        Check = "one-replica"
	NoDeadLetters     Check = "no-dead-letter-exchange"
	AutoAck           Check = "auto-ack"
	UnlimitedPrefetch Check = "unlimited-prefetch"
	PrefetchOfOne     Check = "prefetch-of-one"
	RequeueLoop       Check = "requeue-loop"
	DoubleAck         Check = "double-ack"
	Duplicates        Check = "duplicates"
)

// Checks lists every check.
func Checks() []Check {
	return []Check{
		NoConfirms, Transactions, Unroutable, FailedPublishes, Transient, NoMessageID, NonDurable, OneReplica, NoDeadLetters,
		AutoAck, UnlimitedPrefetch, PrefetchOfOne, RequeueLoop, DoubleAck, Duplicates,
	}
}

// Grade is a route's worst finding.
type Grade string

// The grades.
const (
	GradeSound Grade = "A"
	// GradeUnknown is for a route with no finding, of which too little was seen to call it sound.
	GradeUnknown Grade = "?"
	GradeAdvice  Grade = "B"
	GradeRepeats Grade = "C"
	GradeLoses   Grade = "D"
)

// Grades lists the grades, worst first.
func Grades() []Grade {
	return []Grade{GradeLoses, GradeRepeats, GradeAdvice, GradeUnknown, GradeSound}
}

// Rank is 0 for the worst grade. No grade at all comes last.
func (g Grade) Rank() int { return slices.Index(append(Grades(), ""), g) }

// Meaning is the grade in words.
func (g Grade) Meaning() string {
	return map[Grade]string{
		GradeSound: "nothing found", GradeUnknown: "too little seen",
		GradeAdvice: "could be better", GradeRepeats: "repeats or stalls", GradeLoses: "can lose messages",
	}[g]
}
