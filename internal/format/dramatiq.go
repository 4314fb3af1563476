package format

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// parseTask returns nil for a body that is not a Dramatiq message. Nothing in the headers marks one.
func parseTask(body []byte) jsonObject {
	members := [...]string{"queue_name", "actor_name", "args", "kwargs", "options", "message_id", "message_timestamp"}
	// Dramatiq accepts no other member, so the first name rules out most bodies without reading the rest.
	if !slices.Contains(members[:], string(firstName(body))) || !bytes.Contains(body, []byte(`"message_timestamp"`)) {
		return nil
	}
	task := parseObject(body)
	for _, name := range members {
		if task.get(name) == nil {
			return nil
		}
	}
	return task
}

func isDramatiq(_ *wire.Properties, body []byte) bool { return parseTask(body) != nil }

// readDramatiq reads a task that a worker rejected. Its traceback is from the attempt before that.
func readDramatiq(letter *Letter, death *Death) {
	task := parseTask(letter.Body)
	readXDeath(letter, death)
	if queue := task.text("queue_name"); death.Queue == "" && letter.Source == queue+".XQ" {
		death.failedIn(queue)
	}
	death.explain(pythonException(parseObject(task.get("options")).text("traceback")))
	death.MessageID = cmp.Or(death.MessageID, task.text("message_id"))
	death.Type = cmp.Or(death.Type, task.text("actor_name"))
}

// pythonException is what follows the frames of the last traceback: the exception's type and text.
func pythonException(traceback string) string {
	const heading = "Traceback (most recent call last):\n"
	rest := traceback[max(strings.LastIndex(traceback, heading), 0):]
	for rest = strings.TrimPrefix(rest, heading); strings.HasPrefix(rest, " "); {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	return cmp.Or(rest, traceback)
}

func mendDramatiq(r *Replay) {
	task := parseTask(r.Body)
	r.dropMembers(task, "options", names{"retries", "traceback", "requeue_timestamp"})
	// An actor's max_age is in the worker's code, so nothing in the task says whether it has one.
	r.note("body.message_timestamp", clip(string(task.get("message_timestamp")), maxShown), "the time of the replay",
		"A worker would discard a task that is past its max_age without running it.")
	task.set("message_timestamp", strconv.AppendInt(nil, time.Now().UnixMilli(), 10))
	r.Body = task.bytes()
}

func dramatiqCall(body []byte) []byte {
	return slices.DeleteFunc(parseTask(body), func(m jsonMember) bool {
		return m.name == "queue_name" || m.name == "options" || m.name == "message_timestamp"
	}).bytes()
}
