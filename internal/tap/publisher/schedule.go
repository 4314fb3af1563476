package publisher

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/timetext"
)

// DefaultSchedule is the schedule used unless another is given.
const DefaultSchedule = "30s:100,5m:500,30m:1000,2h:2000"

const (
	noSchedule = "none"
	maxSteps   = 100
	maxDelay   = 30 * 24 * time.Hour
	maxBatch   = 100_000
)

// Schedule says when a failed publish is re-sent. After its last step the message is dead.
type Schedule []Step

// Step is one re-send.
type Step struct {
	// Delay runs from the failure before it.
	Delay time.Duration
	// Batch is the most messages that the step re-sends at a time.
	Batch int
}

// ParseSchedule reads steps such as "30s:100,5m:500", or "none".
func ParseSchedule(text string) (Schedule, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	if clean == noSchedule {
		return Schedule{}, nil
	}
	var schedule Schedule
	for part := range strings.SplitSeq(strings.TrimSuffix(clean, ","), ",") {
		delayText, batchText, _ := strings.Cut(strings.Join(strings.Fields(part), ""), ":")
		delay, err := timetext.ParseDuration(delayText)
		if err != nil || delay <= 0 || delay > maxDelay {
			return nil, fmt.Errorf("retry step %.40q needs a delay of up to 720h with its unit, as in 30s:100", part)
		}
		batch, err := strconv.Atoi(batchText)
		if err != nil || batch < 1 || batch > maxBatch {
			return nil, fmt.Errorf("retry step %.40q needs a batch size from 1 to %d after a colon, as in 30s:100", part, maxBatch)
		}
		if schedule = append(schedule, Step{delay, batch}); len(schedule) > maxSteps {
			return nil, fmt.Errorf("a retry schedule has at most %d steps", maxSteps)
		}
	}
	return schedule, nil
}

func (s Schedule) String() string {
	if len(s) == 0 {
		return noSchedule
	}
	steps := make([]string, len(s))
	for i, step := range s {
		steps[i] = fmt.Sprintf("%v:%d", step.Delay, step.Batch)
	}
	return strings.Join(steps, ",")
}

// jittered adds up to a fifth, so that messages which failed together do not return together.
func (s Step) jittered() time.Duration { return s.Delay + rand.N(s.Delay/5+1) }
